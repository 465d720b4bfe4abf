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

} // namespace mlir::fp8

#endif // FP8_HOST_LIBRARY_H
