// A task of a product computes one tile of the result, over all of K. So tasks
// share nothing, and the order of each sum is the same for any tiling.

#ifndef FP8_LIB_TARGET_CPU_PRODUCT_H
#define FP8_LIB_TARGET_CPU_PRODUCT_H

#include "Factor.h"
#include "Tile.h"

namespace mlir::fp8::cpu {

/// The most columns of a tile, and the distance between the rows of its sums.
constexpr int64_t kTileCols = 256;

struct ProductTiling {
  /// Tiles are made of micro-tiles, whose sums fit in registers.
  int64_t microRows, microCols;
  int64_t maxRows;
  /// The epilogue takes this many rows at a time, while they are in the cache.
  int64_t bandRows;
  /// If groups divide the rows: the most rows of a slot of the epilogue's.
  int64_t slot = 1;
};

struct ProductTile {
  bool hasBlocks() const { return lhs.getBlockDepth() != BlockShape::kWhole; }

  ProductTiling tiling;
  Factor lhs, rhs;
  /// Where the tile lies in the result.
  Tile place;
};

/// Turns the sums of a tile into the kernel's results.
class Epilogue {
public:
  Epilogue(Emitter &e, const ProductTile &tile);

  /// Takes the band of rows from `first` on. Its f32 `sums` are already scaled
  /// if the scales change along K. An empty tile has one empty band.
  void emit(Expr first, Pointer sums) const;
  /// Starts to fetch what `emit` reads and writes for one micro-tile.
  void prefetch(Expr row, Expr col) const;

private:
  Emitter &e;
  const ProductTile &tile;
  /// The inverse scales that are the same all along K.
  Pointer rowScales, colScales;
  /// An i32: whether any of those isExtreme.
  Pointer extreme;
};

/// For many rows: decodes both operands into the cache, and reuses them.
ProductTiling getPanelTiling(const Isa &isa, bool hasTallBands);
void emitPanelSums(Emitter &e, const ProductTile &tile,
                   const Epilogue &epilogue);

/// For a few rows: streams the right operand from memory into registers, once.
constexpr int64_t kMaxStreamRows = 4;
constexpr int64_t kLeastStreamBlock = 16;
ProductTiling getStreamTiling(const Isa &isa, int64_t rows);
void emitStreamSums(Emitter &e, const ProductTile &tile,
                    const Epilogue &epilogue);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_PRODUCT_H
