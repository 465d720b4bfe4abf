// Scales the sums of a product's tile, and sweeps them like a cast's matrix.

#include "Product.h"
#include "Sweep.h"

namespace mlir::fp8::cpu {

Epilogue::Epilogue(Emitter &e, const ProductTile &tile) : e(e), tile(tile) {
  if (tile.hasBlocks())
    return;
  rowScales = e.allocate(e.f32, tile.tiling.maxRows);
  colScales = e.allocate(e.f32, kTileCols);
  extreme = e.variable(e.constant(e.i32, 0));
  auto load = [&](const Factor &factor, Expr count, Pointer scales) {
    e.loop(count, [&](Expr i) {
      Expr scale = factor.loadScale(i);
      (scales + i).store(scale);
      extreme.store(extreme.load() | isExtreme(scale).to(e.i32));
    });
  };
  Expr rows = tile.place.rows.count;
  load(tile.lhs, rows, rowScales);
  load(tile.rhs, select(rows == 0, 0, tile.place.cols.count), colScales);
}

void Epilogue::emit(Expr first, Pointer sums) const {
  Tile band = tile.place;
  int64_t height = tile.tiling.bandRows, lanes = e.sweepLanes;
  band.rows = {band.rows.total, band.rows.first + first,
               max(min(band.rows.count - first, height), 0), height};
  auto getSums = [&](Expr row, Expr col) {
    return sums + row * kTileCols + col;
  };
  auto getRowScale = [&](Expr row) {
    return (rowScales + first + row).load().splat(lanes);
  };
  // Extreme scales are applied beforehand, so that the sweep is emitted once.
  // Both ways round the product of two scales to 24 bits, so the other elements
  // do not depend on the tiling.
  Pointer remaining;
  if (!tile.hasBlocks()) {
    Pointer ones = e.allocate(e.f32, kTileCols);
    e.when(extreme.load() > 0, [&] {
      e.loop(band.rows.count, [&](Expr row) {
        e.loop(0, band.cols.count, lanes, [&](Expr col) {
          Pointer at = getSums(row, col);
          at.store(scaleInF64(at.load(lanes), getRowScale(row),
                              (colScales + col).load(lanes)));
          (ones + col).store(e.real(1, lanes));
        });
        (rowScales + first + row).store(e.real(1, 0));
      });
    });
    remaining = select(extreme.load() > 0, ones, colScales);
  }
  auto getDot = [&](Expr row, Expr col) {
    Expr values = getSums(row, col).load(lanes);
    return remaining
               ? values * (getRowScale(row) * (remaining + col).load(lanes))
               : values;
  };
  emitSweep(e, 0, band, {{}, getDot, {}});
}

void Epilogue::prefetch(Expr row, Expr col) const {
  const KernelSignature &signature = e.signature;
  auto isMatrix = [&](Value value) {
    auto sizes = [](const KernelSignature::Shape &shape) {
      return std::pair(shape.end()[-2].size, shape.back().size);
    };
    return getBlock(signature, value) == BlockShape{1, 1} &&
           sizes(signature.shapes.at(value)) == sizes(signature.domain);
  };
  e.loop(row, row + tile.tiling.microRows, 1, [&](Expr i) {
    for (Value value : llvm::make_filter_range(signature.buffers, isMatrix))
      prefetchRun(tile.place, value, i, col, tile.tiling.microCols);
  });
}

} // namespace mlir::fp8::cpu
