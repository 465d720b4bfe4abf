// One operand of a product: its codes, or wide values, and its inverse scales.

#ifndef FP8_LIB_TARGET_CPU_FACTOR_H
#define FP8_LIB_TARGET_CPU_FACTOR_H

#include "Tile.h"

namespace mlir::fp8::cpu {

/// How decoded values are held and multiplied: as pairs of bf16 where the
/// processor has dot products of those and they are exact, and else as f32.
struct Packing {
  explicit Packing(Emitter &e);

  /// `sum` plus, in each f32 lane, the products of the values in that lane.
  Expr accumulate(Expr sum, Expr lhs, Expr rhs) const;
  /// The values of one lane, repeated in every lane.
  Expr loadBroadcast(Pointer values) const;

  Emitter &e;
  bool hasPairs;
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

/// The values of a vector of `element`s, which are codes or bf16, in their
/// order and as Packing::element.
Expr decodeValues(Expr stored, Type element);

/// The rows of one batch entry of an operand, that serve one side of a tile.
class Factor {
public:
  Factor(Emitter &e, Value codes, Value scales, DenseI64ArrayAttr block,
         Expr batch, const Tile::Side &side);

  /// The elements along K that share a scale, or kWhole.
  int64_t getBlockDepth() const { return block.cols; }

  /// A row past the last repeats the last, so that micro-tiles need no edges.
  Pointer getCodes(Expr row, Expr k) const;
  /// None for wide values.
  std::optional<Format> getCodeFormat() const { return format; }
  /// Decoding may leave a power of two in the values, which then costs this
  /// operand no multiplication. The other one's values make up for it.
  void shareGain(Factor &other);
  /// The values of a vector of codes, times the gain, as Packing::element.
  Expr decode(Expr codes, Order order) const;
  /// Decodes `count` codes, and pads them with zeros to a multiple of `step`.
  /// Given the row's widened `scales`, it folds those that it can into the
  /// values.
  void decodeRow(Pointer source, Pointer target, Expr count, int64_t step,
                 Order order, Pointer scales = {}) const;

  /// Whether each decoded register has one scale, a power of two. Such a scale
  /// is added to the values' exponents, and then costs no multiplication.
  bool canFoldScales() const;
  /// Whether a scale is so far from 1 that the product of two scaled values
  /// might not be a normal f32.
  Expr staysUnfolded(Expr scale) const;

  /// The inverse scale of a row that has only one.
  Expr loadScale(Expr row) const;
  /// Widens the inverse scales of `depth` elements of a row, from `k` on, into
  /// whole registers at `target`. Sets the i32 `extreme` if one isExtreme or,
  /// with `folds`, staysUnfolded.
  void widenScales(Expr row, Expr k, Expr depth, Pointer target,
                   Pointer extreme, bool folds = false) const;

private:
  bool goesThroughF16() const;
  Expr convertWide(Expr values, Order order) const;
  float getFreeGain() const;
  Pointer getScales(Expr row) const;
  Expr loadScales(Expr row, Expr first, Span span) const;
  Expr foldScales(Expr values, Pointer scales, Expr k) const;
  Expr isAllZero(Pointer codes, Expr count) const;
  Expr clampRow(Expr row) const { return min(firstRow + row, numRows - 1); }

  Emitter &e;
  Type element;
  std::optional<Format> format;
  BlockShape block;
  bool hasDepthFirst;
  Pointer codes, scales;
  Expr numRows, firstRow, codesPerRow, scalesPerRow;
  float gain = 1;
};

/// Whether an inverse scale is beyond 2^`limit` or its inverse, or NaN. The
/// product of two others is a normal f32.
Expr isExtreme(Expr scale, int64_t limit = 60);
/// `sum * lhs * rhs` for extreme scales: f64 has the range for any order.
Expr scaleInF64(Expr sum, Expr lhs, Expr rhs);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_FACTOR_H
