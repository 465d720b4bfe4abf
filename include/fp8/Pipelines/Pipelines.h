// The whole of fp8-opt, for a tool or for another compiler.

#ifndef FP8_PIPELINES_PIPELINES_H
#define FP8_PIPELINES_PIPELINES_H

#include "fp8/Support/Options.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fp8 {

/// Adds the passes from a model's module to `options`' target. Fails, adding
/// nothing, if the options are impossible or their config file is bad.
llvm::Error buildPipeline(OpPassManager &pm, const Options &options);

/// Registers every pass, and `fp8-pipeline`.
void registerPasses();
/// Adds the dialects that the passes need. Add the real StableHLO first, if the
/// tool has it.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::fp8

#endif // FP8_PIPELINES_PIPELINES_H
