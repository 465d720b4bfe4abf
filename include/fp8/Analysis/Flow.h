// How values pass into and out of regions, and a walk that follows them.

#ifndef FP8_ANALYSIS_FLOW_H
#define FP8_ANALYSIS_FLOW_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// Whether the op's regions hold a part of the model, and not a formula.
inline bool isControlFlow(OpKind kind) {
  return kind == OpKind::Loop || kind == OpKind::Branch ||
         kind == OpKind::PerDevice;
}

/// The op that has `value` among its results or its region's arguments, and the
/// index of `value` there.
inline std::pair<Operation *, unsigned> getOwnerAndIndex(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return {result.getOwner(), result.getResultNumber()};
  return {value.getParentBlock()->getParentOp(),
          cast<BlockArgument>(value).getArgNumber()};
}

/// Visits the uses that `starts` reach, nearest first, through regions too, but
/// not into a loop's next iteration. It goes on past a use if `visit` returns
/// advance.
void walkForward(const Host &host, ArrayRef<Value> starts,
                 function_ref<WalkResult(OpOperand &)> visit);

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_FLOW_H
