// Decides which kernel does each FP8 op, and what it computes around it.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPER_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPER_H

#include "Cone.h"
#include "fp8/Support/ModuleOptions.h"

namespace mlir::fp8 {

/// Fills `groups` from its block. Reads `fuse` and `gemm`.
void formGroups(Groups &groups, const ModuleOptions &options);

/// The values after `result` that are all that the rest of the graph needs of
/// it, in order, from `result` itself on.
SmallVector<Value> findFunnels(Groups &groups, Value result);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPER_H
