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

static LogicalResult apply(func::FuncOp entry, const Host &host) {
  FailureOr<Sites> sites = Sites::read(entry, host);
  if (failed(sites))
    return failure();
  carryIndices(host.makeBuilder(&entry.front().back()).get(), host, *sites);
  FailureOr<Selection> selection =
      Selection::read(*sites, cast<ModuleOp>(entry->getParentOp()));
  if (failed(selection))
    return failure();
  SmallVector<Expanded> expansions = takeMarks(entry, *sites, *selection);
  recordOutcome(entry, host, *sites, *selection);

  Rewriter rewriter(entry, host, *sites, *selection);
  rewriter.build();
  markTransfers(entry, host, *sites, *selection);
  for (Expanded &each : expansions) {
    auto decision = selection->decisions.find(each.product.getDefiningOp());
    if (decision == selection->decisions.end() ||
        !decision->second.isConverted())
      each.result.replaceAllUsesWith(each.original);
  }
  if (failed(rewriter.finish()))
    return failure();
  removeDeadCode(entry, host);
  return success();
}

namespace {
struct ApplyRecipe final
    : fp8::impl::WithOptions<fp8::impl::ApplyRecipeBase<ApplyRecipe>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    // Each of these passes leaves alone a module that it has seen.
    if (!module->hasAttr(kSelectionAttr) || !options.empty()) {
      OpPassManager earlier(ModuleOp::getOperationName());
      earlier.addPass(createPrepare());
      earlier.addPass(createMarkSites({options.str()}));
      earlier.addPass(createSelect({options.str()}));
      if (failed(runPipeline(earlier, module)))
        return failure();
    }
    if (isApplied(module))
      return success();
    func::FuncOp entry = getEntry();
    return entry ? apply(entry, *getHost()) : failure();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
