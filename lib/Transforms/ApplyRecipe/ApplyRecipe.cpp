// fp8.site @s0 linear "w" {recipe = #fp8.recipe<recipe = current>}
// %y = stablehlo.dot_general %x, %w {fp8.use = <@s0, fprop, input, weight>}
//   ->
// %amax = fp8.amax %x
// %scale, %x_inv = fp8.scale ratio %amax
// %x_codes = fp8.quantize %x, %scale        // and the same for %w
// %y = fp8.dot %x_codes, %x_inv, %w_codes, %w_inv

#include "../Residuals.h"
#include "Outcome.h"
#include "Rewriter.h"
#include "Transfers.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_APPLYRECIPE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// The operands of an fp8.expansion.
struct Expanded {
  Value result, product, original;
};
} // namespace

/// Their uses would count as the model's, and equal products with different
/// marks would not merge.
static SmallVector<Expanded> takeMarks(func::FuncOp entry, const Sites &sites,
                                       const Selection &selection) {
  for (const Product &product : sites.products)
    if (!selection[product].isKeptKind)
      product.dot.op->removeAttr(UseAttr::kAttrName);
  SmallVector<Expanded> expansions;
  entry.walk([&](Operation *op) {
    if (auto each = dyn_cast<ExpansionOp>(op))
      expansions.push_back(
          {each.getExpanded(), each.getProduct(), each.getOriginal()});
    if (isa<ExpansionOp, SliceOp>(op))
      op->erase();
  });
  return expansions;
}

/// `first` is the place of its first product in the report.
static LogicalResult rewrite(EntrySites &entry, const Host &host,
                             size_t first) {
  auto &[function, sites, selection] = entry;
  SmallVector<Expanded> expansions = takeMarks(function, sites, selection);
  Rewriter rewriter(function, host, sites, selection);
  for (Expanded &each : expansions)
    rewriter.originals[each.product.getDefiningOp()] =
        each.original.getDefiningOp();
  rewriter.build(first);
  markTransfers(function, host, sites, selection);
  for (Expanded &each : expansions) {
    auto decision = selection.decisions.find(each.product.getDefiningOp());
    if (decision == selection.decisions.end() ||
        !decision->second.isConverted())
      each.result.replaceAllUsesWith(each.original);
  }
  if (failed(rewriter.finish()))
    return failure();
  removeDeadCode(function, host);
  function->removeAttr(kGradientsAttr);
  return success();
}

static LogicalResult apply(ModuleOp module, ArrayRef<func::FuncOp> functions,
                           const Host &host) {
  FailureOr<Entries> entries = readEntries(functions, host);
  if (failed(entries))
    return failure();
  for (EntrySites &entry : *entries) {
    carryIndices(host.makeBuilder(&entry.function.front().back()).get(), host,
                 entry.sites);
    FailureOr<Selection> selection = Selection::read(entry.sites, module, host);
    if (failed(selection))
      return failure();
    entry.selection = std::move(*selection);
  }
  recordOutcome(module, host, *entries);
  size_t first = 0;
  for (EntrySites &entry : *entries) {
    if (failed(rewrite(entry, host, first)))
      return failure();
    first += entry.sites.products.size();
  }
  return success();
}

namespace {
struct ApplyRecipe final
    : fp8::impl::WithOptions<fp8::impl::ApplyRecipeBase<ApplyRecipe>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    // Each of these passes leaves alone a module that it has seen.
    if (!module->hasAttr(kSelectionAttr) || !options.given.empty()) {
      OpPassManager earlier(ModuleOp::getOperationName());
      earlier.addPass(createPrepare({options.given.str()}));
      earlier.addPass(createMarkSites({options.given.str()}));
      earlier.addPass(createSelect({options.given.str()}));
      if (failed(runPipeline(earlier, module)))
        return failure();
    }
    if (isApplied(module))
      return success();
    auto entries = getEntries();
    return entries.empty() ? failure() : apply(module, entries, *getHost());
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
