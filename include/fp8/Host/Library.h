// The forms in which a host hands an FP8 product to the GPU vendor's library.
// Only StableHLO has them. Operands are codes, [M, K] and [N, K].

#ifndef FP8_HOST_LIBRARY_H
#define FP8_HOST_LIBRARY_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

bool hasLibrary(const Host &host);

/// The product of the codes alone, which XLA always gives to cuBLASLt.
Value callXlaProduct(HostBuilder &b, Value lhs, Value rhs,
                     bool splitAccumulator, Type element);

/// XLA's MXFP8 product. `meaning` takes the same four operands: both codes, and
/// then both exponents.
Value callXlaScaledProduct(HostBuilder &b, ValueRange operands,
                           func::FuncOp meaning);

/// A call that PyTorch's front makes `aten._scaled_mm`. The operands are both
/// codes and then both scales, of which those at `transposed` are passed with
/// their axes swapped.
Value callTorchProduct(HostBuilder &b, ValueRange operands,
                       ArrayRef<int64_t> transposed, bool splitAccumulator,
                       Type element);
/// `aten._scaled_grouped_mm` of codes, the scales of rows and of columns, and
/// the groups' ends.
Value callTorchGroupedProduct(HostBuilder &b, ValueRange operands,
                              bool splitAccumulator, Type result);

/// What cuDNN's attention does to its scores.
struct CudnnScores {
  float factor;
  bool isCausal;
  /// How many keys a query sees, up to its own, or 0 for all.
  int64_t window;
};

/// XLA's FP8 attention. The operands are q, k and v as [batch, heads, tokens,
/// features], their inverse scales, the probabilities' inverse scale and scale,
/// and the output's scale. The results are the output's codes, the largest
/// probability, and the logarithm of each query's sum of exponentials.
SmallVector<Value> callXlaAttention(HostBuilder &b, ValueRange operands,
                                    CudnnScores scores);
/// The bf16 gradients of q, k and v, from those three, the logarithms, the
/// output's gradient and the output.
SmallVector<Value> callXlaAttentionGrad(HostBuilder &b, ValueRange operands,
                                        CudnnScores scores);
/// The same as a call that PyTorch's front makes an ATen op. It has no window.
SmallVector<Value> callTorchAttentionGrad(HostBuilder &b, ValueRange operands,
                                          CudnnScores scores);

} // namespace mlir::fp8

#endif // FP8_HOST_LIBRARY_H
