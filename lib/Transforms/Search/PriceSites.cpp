// fp8.site @s0 linear "up" {recipe = #fp8.recipe<...>}
//   ->
// module attributes {fp8.prices = {candidates = [...], sites = [
//     {name = "up", wide = 4.1e-5, seconds = [2.6e-5, ...], ...}]}}

#include "../Select/Cost.h"
#include "../Selection.h"
#include "Candidates.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Groups.h"
#include "fp8/Support/Tuning.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_PRICESITES
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct Pricer {
  Attribute describe(const Candidate &candidate) const;
  Attribute describe(const Site &site, const Selection &selection) const;
  void addSeconds(Record &record, const Site &site,
                  const Selection &selection) const;

  MLIRContext *context;
  const Host &host;
  Rates rates;
  Usage usage;
  Tuning tuning;
  std::vector<Candidate> candidates;
};
} // namespace

Attribute Pricer::describe(const Candidate &candidate) const {
  SmallVector<StringRef, 3> converted;
  for (auto [gemm, name] : {std::pair(Gemm::Fprop, "fprop"),
                            {Gemm::Dgrad, "dgrad"},
                            {Gemm::Wgrad, "wgrad"}})
    if (!candidate.recipe.keeps(gemm))
      converted.push_back(name);
  return Record(context)
      .set("options", candidate.options.str())
      .set("rounding", candidate.rounding.str())
      .set("converted", converted);
}

/// How often the host's own op multiplies each row. XLA's ragged product gives
/// every row to every expert of its stack, under a mask.
static double countPasses(const Contraction &dot) {
  for (Operation *user : dot.op->getUsers()) {
    auto expansion = dyn_cast<ExpansionOp>(user);
    Operation *op =
        expansion ? expansion.getOriginal().getDefiningOp() : nullptr;
    if (!dot.groups || !op || !isRaggedProduct(op))
      continue;
    // It has either the groups' sizes, or the masked copies of the rows.
    if (op->getNumOperands() == 3)
      return double(typeOf(op->getOperand(2)).getShape().back());
    RankedTensorType copies = typeOf(op->getOperand(0)), rows = dot.getType(0);
    return copies.hasStaticShape() && rows.hasStaticShape() &&
                   rows.getNumElements() > 0
               ? double(copies.getNumElements()) / double(rows.getNumElements())
               : double(dot.getBatchSize());
  }
  return 1;
}

void Pricer::addSeconds(Record &record, const Site &site,
                        const Selection &selection) const {
  const Product &first = site.getFirst();
  Usage own = usage;
  own.sharesInput = site.firstReader != &site &&
                    selection[site.firstReader->getFirst()].isConverted();
  Usage inHost = own;
  inHost.batchScale *= countPasses(first.dot);
  auto estimateWide = [&](const Recipe &recipe) {
    return estimateSeconds(site, recipe, rates, host, inHost).wide;
  };
  double runs = first.runs ? double(*first.runs) / double(site.positions.size())
                           : 1,
         // With no options, a recipe keeps no product.
      wide = estimateWide(cantFail(Recipe::get({})));
  Builder b(context);
  SmallVector<Attribute> list;
  for (const Candidate &candidate : candidates) {
    const Recipe &recipe = candidate.recipe;
    Seconds seconds = estimateSeconds(site, recipe, rates, host, own);
    // No layer gains more than the large step that was timed.
    if (auto timed =
            tuning.speedups.find(getName(recipe.getGranularity()).str());
        timed != tuning.speedups.end())
      seconds.narrow = std::max(seconds.narrow, seconds.wide / timed->second);
    // On a GPU, a widened weight goes to the host's op too.
    double saved =
        recipe.weightOnly && !rates.isCpu ? seconds.wide : estimateWide(recipe);
    list.push_back(b.getF64FloatAttr(runs * (wide - saved + seconds.narrow)));
  }
  record.set("wide", b.getF64FloatAttr(runs * wide)).set("seconds", list);
}

Attribute Pricer::describe(const Site &site, const Selection &selection) const {
  const Decision &decision = selection[site.getFirst()];
  Record record(context);
  record.set("name", site.base)
      .set("weight", site.op.getWeightName())
      .set("slices", llvm::map_range(site.positions, Site::getSuffix))
      .set("wide_slices", decision.keptSlices.set_bits())
      .set("first_reader", site.firstReader->op.getSymName())
      .set("symbol", site.op.getSymName())
      .set("trained", llvm::any_of(site.products,
                                   [](const Product *product) {
                                     return product->role == Role::Wgrad;
                                   }))
      .set("kept", site.op.getKept())
      .set("scoped", !llvm::equal(decision.recipe->resolved,
                                  selection.outermost->resolved))
      .set("reason", decision.reason);
  if (std::optional<uint64_t> argument = site.op.getArgument())
    record.set("argument", *argument);
  addSeconds(record, site, selection);
  return record;
}

namespace {
struct PriceSites final
    : fp8::impl::WithOptions<fp8::impl::PriceSitesBase<PriceSites>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module, func::FuncOp entry, const Host &host) {
    if (!module->hasAttr(kSelectionAttr) || isApplied(module))
      return emitError(module.getLoc(), "sites are priced after fp8-select, "
                                        "and before fp8-apply-recipe");
    llvm::Expected<Options> resolved = resolveOptions(options.given);
    if (!resolved)
      return emitError(module.getLoc(), toString(resolved.takeError()));
    ModuleOptions typed(*resolved);
    llvm::Expected<Tuning> tuning = Tuning::get(typed);
    if (!tuning)
      return emitError(module.getLoc(), toString(tuning.takeError()));
    FailureOr<Sites> sites = Sites::read(entry, host);
    if (failed(sites))
      return failure();
    FailureOr<Selection> selection = Selection::read(*sites, module, host);
    if (failed(selection))
      return failure();

    std::optional<Gpu> gpu = typed.gpu;
    Pricer pricer{&getContext(),
                  host,
                  gpu ? Rates::get(*gpu, typed.library) : Rates::getForCpu(),
                  {double(host.getDevices(module).partitions), batchScale,
                   /*isServed=*/!training},
                  std::move(*tuning),
                  listCandidates(training, gpu)};
    SmallVector<Attribute> candidates, priced;
    for (const Candidate &candidate : pricer.candidates)
      candidates.push_back(pricer.describe(candidate));
    for (const Site &site : sites->sites)
      if (!site.products.empty() && !site.isAttention())
        priced.push_back(pricer.describe(site, *selection));
    module->setAttr("fp8.prices",
                    Record(&getContext())
                        .set("device", gpu ? gpu->getName() : "cpu")
                        .set("timed", !pricer.tuning.speedups.empty())
                        .set("candidates", candidates)
                        .set("sites", priced));
    return success();
  }

  void runOnOperation() override {
    func::FuncOp entry = getEntry();
    if (entry && failed(run(getOperation(), entry, *getHost())))
      signalPassFailure();
  }
};
} // namespace
