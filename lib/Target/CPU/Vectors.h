// Vector routines that casts and products share.

#ifndef FP8_LIB_TARGET_CPU_VECTORS_H
#define FP8_LIB_TARGET_CPU_VECTORS_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// The f32 values of `stored`, which holds elements of `type`: bf16 or f16.
Expr widen(Expr stored, Type type);
/// The inverse, for values that `type` holds exactly.
Expr narrow(Expr values, Type type);
/// Rounds f32 values to those of `type`, ties to even. With `shortNaNs`, the
/// caller knows that the low 16 bits of every NaN are zero.
Expr round(Expr values, Type type, bool shortNaNs = false);

/// Reads 16 bytes from each of `numRows` rows, which are `stride` elements
/// apart, and returns the columns. `numRows` is a power of two, and at least
/// the number of columns.
SmallVector<Expr> loadColumns(Pointer source, int64_t stride, int64_t numRows);

/// Copies `count` elements a register at a time. With `pad`, the last register
/// is stored whole, with zeros after the elements.
void copyRow(Pointer source, Pointer target, Expr count, bool pad = false);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_VECTORS_H
