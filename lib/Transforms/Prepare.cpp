// %y = call @layer(%x, %w) {mhlo.frontend_attributes = {fp8_scope_0 = "pow2"}}
//   ->
// %y = stablehlo.dot_general %x, %w {fp8.recipe = #fp8.recipe<pow2 = on>}
//
// %y = chlo.ragged_dot %x, %w, %sizes
//   ->
// %y = fp8.grouped %x, %w, %ends
// fp8.expansion %y of %y for %original

#include "Selection.h"
#include "StoredWeights.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_PREPARE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// The originals stay, in case their expansions are not converted.
static void expandRaggedProducts(func::FuncOp entry, const Host &host) {
  entry.walk([&](Operation *op) {
    if (!host.getContraction(op))
      return;
    std::unique_ptr<HostBuilder> b = host.makeBuilder(op);
    std::optional<Expansion> expansion = b->expandRagged(op);
    if (!expansion || expansion->result.getType() != op->getResult(0).getType())
      return;
    if (Attribute recipe = op->getAttr(RecipeAttr::kAttrName))
      expansion->product->setAttr(RecipeAttr::kAttrName, recipe);
    op->getResult(0).replaceAllUsesWith(expansion->result);
    b->setInsertionPointAfter(op);
    ExpansionOp::create(*b, expansion->result, expansion->product->getResult(0),
                        op->getResult(0));
  });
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
struct Prepare final : fp8::impl::WithOptions<fp8::impl::PrepareBase<Prepare>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    if (failed(checkIsNotCompiled(module)))
      return failure();
    // A normal form may replace a product, and would lose its mark.
    if (isApplied(module) || Sites::areMarked(module))
      return success();
    llvm::Expected<Options> merged = mergeOptions(options.given);
    if (!merged)
      return emitError(module.getLoc(), toString(merged.takeError()));
    const Host *host = getHost();
    if (!host || failed(readDequantizeComposites(module)) ||
        failed(markEntries(module, *host, merged->getList("entry"))))
      return failure();
    OpPassManager calls(ModuleOp::getOperationName());
    calls.addPass(createReadScopes());
    calls.addPass(createInlineCalls());
    if (failed(runPipeline(calls, module)))
      return failure();
    if (failed(host->normalize(module)))
      return failure();
    for (func::FuncOp entry : getEntries()) {
      hoistFixedSlices(entry, *host);
      findDequantizations(entry, *host);
      expandRaggedProducts(entry, *host);
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
