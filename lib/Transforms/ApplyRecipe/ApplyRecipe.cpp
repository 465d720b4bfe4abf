#include "DeviceMarks.h"
#include "Report.h"
#include "Residuals.h"
#include "Rewriter.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_APPLYRECIPE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

using Expansions = SmallVector<std::pair<Operation *, Expansion>>;

/// The originals stay, unused, in case their expansions are not converted.
static Expansions expandRaggedProducts(func::FuncOp entry, const Host &host) {
  Expansions expansions;
  entry.walk([&](Operation *op) {
    if (!host.getContraction(op))
      return;
    std::optional<Expansion> expansion = host.makeBuilder(op)->expandRagged(op);
    if (!expansion || expansion->result.getType() != op->getResult(0).getType())
      return;
    if (Attribute recipe = op->getAttr(RecipeAttr::kAttrName))
      expansion->product->setAttr(RecipeAttr::kAttrName, recipe);
    op->getResult(0).replaceAllUsesWith(expansion->result);
    op->setAttr(kExpandedAttr, UnitAttr::get(op->getContext()));
    expansions.emplace_back(op, *expansion);
  });
  return expansions;
}

/// Takes constant slices of stacked weights out of the loops that leave those
/// as they are, so that their casts can follow.
static void hoistFixedSlices(func::FuncOp entry, const Host &host) {
  entry.walk([&](Operation *op) {
    if (op->getNumOperands() != 1 || op->getNumResults() != 1 ||
        !host.getFixedStart(op->getResult(0)) ||
        typeOf(op->getResult(0)).getRank() < 3)
      return;
    while (host.getKind(op->getParentOp()) == OpKind::Loop) {
      Operation *loop = op->getParentOp();
      Value stack = op->getOperand(0);
      if (stack.getParentBlock() == op->getBlock()) {
        SmallVector<Step> path = findPath(host, stack, op);
        if (!isa<BlockArgument>(stack) || path.empty())
          return;
        op->setOperand(0, path.back().view.source);
      }
      op->moveBefore(loop);
    }
  });
}

namespace {
struct ApplyRecipe final
    : fp8::impl::WithOptions<fp8::impl::ApplyRecipeBase<ApplyRecipe>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    if (module->hasAttr(kVersionAttr))
      return emitError(module.getLoc(),
                       "the module has been compiled by fp8-opt already; "
                       "start from the model's export");
    // The output of target=dialect goes on to another target with its recipe.
    if (module->hasAttr(kReportAttr)) {
      if (options.getSwitch("stats") && !module->hasAttr(kStatsLayoutAttr))
        return emitError(module.getLoc(),
                         "the module has its recipe already, so it is too late "
                         "for stats; start from the model's export");
      if (options.only(OptionGroup::Recipe).empty())
        return success();
      return emitError(
          module.getLoc(),
          "the module has its recipe already, so it takes no recipe options");
    }
    func::FuncOp entry = getEntry();
    if (!entry)
      return failure();
    const Host *host = getHost();
    llvm::Expected<Options> resolved = resolveOptions(options);
    if (!resolved)
      return emitError(module.getLoc(), toString(resolved.takeError()));

    if (failed(host->normalize(module)))
      return failure();
    hoistFixedSlices(entry, *host);
    Expansions expansions = expandRaggedProducts(entry, *host);
    llvm::Expected<Sites> sites = Sites::find(entry, *host, *resolved);
    if (!sites)
      return emitError(entry.getLoc(), toString(sites.takeError()));
    carryIndices(*host->makeBuilder(&entry.front().back()), *host, *sites);
    FailureOr<Selection> selection =
        Selection::make(*sites, entry, *host, *resolved);
    if (failed(selection) ||
        failed(diagnose(*sites, *selection, entry, *resolved)))
      return failure();
    module->setAttr(
        kReportAttr,
        StringAttr::get(&getContext(),
                        buildReport(*sites, *selection, *host, *resolved)));

    Rewriter rewriter(entry, *host, *sites, *selection, *resolved);
    rewriter.build();
    markForDevices(entry, *host, *sites, *selection);
    for (auto &[original, expansion] : expansions) {
      original->removeAttr(kExpandedAttr);
      if (!selection->decisions.at(expansion.product).isConverted())
        expansion.result.replaceAllUsesWith(original->getResult(0));
    }
    if (failed(rewriter.finish()))
      return failure();
    removeDeadCode(entry, *host);
    return success();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
