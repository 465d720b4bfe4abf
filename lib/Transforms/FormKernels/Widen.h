// Restates the host's arithmetic in the few ops and types that kernels have.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_WIDEN_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_WIDEN_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

inline bool isHalf(Type type) { return type.isBF16() || type.isF16(); }
inline bool isKernelElement(Type type) {
  return type.isF32() || isHalf(type) || type.isSignlessInteger(1);
}

/// `value` in f32 arithmetic that rounds wherever the host's narrower ops do.
/// Constant inputs are part of the formula. Nothing if no kernel can compute
/// it.
std::optional<Pointwise> readForKernel(const Host &host, Value value);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_WIDEN_H
