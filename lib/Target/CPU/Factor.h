// One operand of a product: its codes and its inverse scales.

#ifndef FP8_LIB_TARGET_CPU_FACTOR_H
#define FP8_LIB_TARGET_CPU_FACTOR_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// How decoded values are held and multiplied: as pairs of bf16 where the
/// processor has dot products of those, and otherwise as f32. Both are exact.
struct Packing {
  explicit Packing(Emitter &e);

  /// `sum` plus, in each f32 lane, the products of the values in that lane.
  Expr accumulate(Expr sum, Expr lhs, Expr rhs) const;
  /// The values of one lane, repeated in every lane.
  Expr loadBroadcast(Pointer values) const;

  Emitter &e;
  Type element;
  /// The values in one f32 lane, and in one register.
  int64_t perLane, perRegister;
  /// The codes that are best decoded at once.
  int64_t step;
};

/// The order of the values that a vector of codes decodes to.
enum class Order {
  Natural,
  /// Whatever is cheapest, the same for both operands. Lane i of every register
  /// still comes from the same 16 codes as lane i of the codes.
  Any,
};

/// The rows of one batch entry of an operand, from `firstRow` on.
class Factor {
public:
  Factor(Emitter &e, Value codes, Value scales, DenseI64ArrayAttr block,
         Expr batch, Expr numRows, Expr firstRow);

  /// The elements along K that share a scale, or kWhole.
  int64_t getBlockDepth() const { return block.cols; }

  /// A row past the last repeats the last, so that micro-tiles need no edges.
  Pointer getCodes(Expr row, Expr k) const;
  /// The values of a vector of codes, as Packing::element.
  Expr decode(Expr codes, Order order) const;
  /// Decodes `count` codes, and pads them with zeros to a multiple of `step`.
  void decodeRow(Pointer source, Pointer target, Expr count, int64_t step,
                 Order order) const;

  /// Widens the inverse scales of `depth` elements of a row, from `k` on, and
  /// stores them `stride` apart. Sets the i32 `extreme` if any is so large or
  /// small that its product with another could leave the range of f32.
  void widenScales(Expr row, Expr k, Expr depth, Pointer target, int64_t stride,
                   Pointer extreme) const;

private:
  Expr clampRow(Expr row) const { return min(firstRow + row, numRows - 1); }

  Emitter &e;
  Format format;
  BlockShape block;
  Pointer codes, scales;
  Expr numRows, firstRow, scalesPerRow;
};

/// `sum * lhs * rhs` for extreme scales: f64 has the range for any order.
Expr scaleInF64(Expr sum, Expr lhs, Expr rhs);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_FACTOR_H
