// %y = stablehlo.dot_general %x, %w
// %dw = stablehlo.dot_general %x, %dy
//   ->
// fp8.site @s0 linear "w" {k = 32, n = 16}
// %y = stablehlo.dot_general %x, %w {fp8.use = <@s0, fprop, input, weight>}
// %dw = stablehlo.dot_general %x, %dy {fp8.use = <@s0, wgrad, input, grad>}

#include "Selection.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Names.h"
#include "fp8/Support/Glob.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_MARKSITES
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct MarkSites final
    : fp8::impl::WithOptions<fp8::impl::MarkSitesBase<MarkSites>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    if (failed(checkIsNotCompiled(module)))
      return failure();
    if (isApplied(module) || Sites::areMarked(module))
      return success();
    llvm::Expected<Options> merged = mergeOptions(options.given);
    if (!merged)
      return emitError(module.getLoc(), toString(merged.takeError()));
    llvm::Expected<Globs> weights = Globs::get(*merged, "weights");
    if (!weights)
      return emitError(module.getLoc(), toString(weights.takeError()));
    auto entries = getEntries();
    // Names that were attributes may have lost their locations on the way here.
    if (entries.empty() || failed(takeNames(module)))
      return failure();
    for (func::FuncOp entry : entries)
      Sites::find(entry, *getHost(), *weights).mark(entry, *getHost());
    if (llvm::Error error = weights->checkAllMatched("float argument"))
      return emitError(entries.front().getLoc(), toString(std::move(error)));
    return success();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      return signalPassFailure();
    // The model's ops are as they were, so this spares a run of the verifier.
    markAllAnalysesPreserved();
  }
};
} // namespace
