// FP8 ops as plain host ops.

#ifndef FP8_LIB_CONVERSION_PORTABLE_H
#define FP8_LIB_CONVERSION_PORTABLE_H

#include "fp8/Host/HostBuilder.h"

namespace mlir::fp8 {

/// How a dot is multiplied.
enum class Products {
  /// Into f32, with one rounding at the end.
  Exact,
  /// For a GPU: from bf16 wherever that holds the operands, and into bf16 if
  /// the dot's result has 16 bits.
  Narrow,
};

/// The results of an FP8 op on tensors, from plain ops of the host.
SmallVector<Value> buildPortable(HostBuilder &b, Operation *op,
                                 Products products);

/// What a GPU writes for the product of a dot's codes alone. That overflows
/// f16, but not bf16.
Type getUnscaledType(DotOp dot);
/// The dot's result, from that product. Its scales must not change along K.
Value applyScales(HostBuilder &b, Value product, DotOp dot);

/// What buildPortable makes of an op with groups, and of attention.
Value buildPortableGroups(HostBuilder &b, Operation *op, Products products);
SmallVector<Value> buildPortableAttention(HostBuilder &b, Operation *op);
using ElementFormula = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
/// Repeats each input to the shape of the first.
Value mapRepeated(HostBuilder &b, ValueRange inputs, ElementFormula body);
/// Attention's codes or bf16 values, times their one inverse scale, in f32.
Value widenHeads(HostBuilder &b, Value heads, Value inverse);

} // namespace mlir::fp8

#endif // FP8_LIB_CONVERSION_PORTABLE_H
