// A task of a product computes one tile of the result, over all of K. So tasks
// share nothing, and the order of each sum is the same for any tiling.

#ifndef FP8_LIB_TARGET_CPU_PRODUCT_H
#define FP8_LIB_TARGET_CPU_PRODUCT_H

#include "Factor.h"

namespace mlir::fp8::cpu {

struct ProductTiling {
  /// Tiles are made of micro-tiles, whose sums fit in registers.
  int64_t microRows, microCols;
  int64_t maxRows, maxCols;
};

struct ProductTile {
  /// The f32 sums from `col` to the end of its panel. They are already scaled
  /// if the scales change along K.
  Pointer getSums(Expr row, Expr col) const {
    return sums + (col / panelCols * tiling.maxRows + row) * panelCols +
           col % panelCols;
  }
  bool hasBlocks() const { return lhs.getBlockDepth() != BlockShape::kWhole; }

  ProductTiling tiling;
  Factor lhs, rhs;
  Expr rows, cols;
  /// Sums lie in panels of this many columns, one after the other.
  int64_t panelCols;
  Pointer sums;
};

/// For many rows: decodes both operands into the cache, and reuses them.
ProductTiling getPanelTiling(const Isa &isa);
void emitPanelSums(Emitter &e, const ProductTile &tile);

/// For a few rows: streams the right operand from memory into registers, once.
constexpr int64_t kMaxStreamRows = 4;
constexpr int64_t kLeastStreamBlock = 16;
ProductTiling getStreamTiling(const Isa &isa, int64_t rows);
void emitStreamSums(Emitter &e, const ProductTile &tile);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_PRODUCT_H
