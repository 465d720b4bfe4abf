// Follows values forward.

#ifndef FP8_ANALYSIS_FLOW_H
#define FP8_ANALYSIS_FLOW_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// Visits the uses that `starts` reach, nearest first, through regions too, but
/// not into a loop's next iteration. It goes on past a use if `visit` returns
/// advance.
void walkForward(const Host &host, ArrayRef<Value> starts,
                 function_ref<WalkResult(OpOperand &)> visit);

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_FLOW_H
