// The four forms of kernel, each as a first function and its tasks.

#ifndef FP8_LIB_TARGET_CPU_KERNELS_H
#define FP8_LIB_TARGET_CPU_KERNELS_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// Each fills in `task`, and in `begin` returns the number of tasks. A failure
/// has been diagnosed.
FailureOr<Expr> emitCast(KernelOp kernel, Emitter &begin, Emitter &task);
FailureOr<Expr> emitProduct(KernelOp kernel, Emitter &begin, Emitter &task);
Expr emitUpdate(UpdateScaleOp update, Emitter &begin, Emitter &task);
Expr emitAttention(AttentionOp op, Emitter &begin, Emitter &task);
Expr emitAttentionGrad(AttentionGradOp op, Emitter &begin, Emitter &task);

/// Blocks must nest in tiles, whose sides are multiples of this.
constexpr int64_t kLargestBlock = 128;

/// Checks one extent of a block of `op`.
inline LogicalResult checkExtent(Operation *op, int64_t extent, int64_t least) {
  if (extent == BlockShape::kWhole ||
      (llvm::isPowerOf2_64(extent) && least <= extent &&
       extent <= kLargestBlock))
    return success();
  return op->emitOpError() << "has a block extent of " << extent
                           << ", but target=cpu takes a whole axis or a power "
                              "of two from "
                           << least << " to " << kLargestBlock
                           << "; use target=portable";
}

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_KERNELS_H
