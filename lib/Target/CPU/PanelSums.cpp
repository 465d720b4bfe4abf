// The sums of a tile with many rows. For each chunk of K, the left operand is
// decoded into the second-level cache, and the right one, a panel at a time,
// into the first.

#include "Product.h"
#include "Vectors.h"

namespace mlir::fp8::cpu {

ProductTiling getPanelTiling(const Isa &isa) {
  // A micro-tile's sums take three quarters of the registers. A tile's sums and
  // a chunk of its left operand fit in 1 MiB of cache.
  if (isa.lanes == 16)
    return {6, 64, 516, 256};
  return {isa.lanes == 8 ? 6 : 3, 16, 258, 256};
}

namespace {

class PanelEmitter {
public:
  PanelEmitter(Emitter &e, const ProductTile &tile);
  void emit();

private:
  void packLhs();
  void packPanel(Expr col);
  void packPanelScales(Expr col);
  void emitMicroTile(Expr row, Expr col);
  void emitBlocks(Expr row, Pointer before, Pointer after);
  void multiply(Expr row, Expr first, Expr end);
  /// Runs `body` on each register of sums, with its row and first column.
  void forEachSum(function_ref<void(Pointer, int64_t, int64_t)> body);

  Emitter &e;
  const ProductTile &tile;
  const Packing packing;
  const int64_t lanes, height, width;
  /// The length of a chunk of K, and the blocks in it.
  const int64_t chunk, numBlocks;
  /// The current chunk.
  Expr k, depth;
  Pointer lhsValues, panel, lhsScales, panelScales;
  /// A flag for each micro-tile's rows, and one for the panel.
  Pointer lhsExtreme, panelExtreme;
  Pointer zeros;
  SmallVector<Pointer> sums;
};

} // namespace

PanelEmitter::PanelEmitter(Emitter &e, const ProductTile &tile)
    : e(e), tile(tile), packing(e), lanes(e.isa.lanes),
      height(tile.tiling.microRows), width(tile.tiling.microCols),
      // A panel takes at most 32 KiB.
      chunk(std::min<int64_t>(256, 8192 * packing.perLane / width)),
      numBlocks(tile.hasBlocks() ? chunk / tile.lhs.getBlockDepth() : 0),
      lhsValues(e.allocate(packing.element, tile.tiling.maxRows * chunk)),
      panel(e.allocate(packing.element, chunk * width)),
      lhsScales(e.allocate(e.f32, tile.tiling.maxRows * numBlocks)),
      panelScales(e.allocate(e.f32, numBlocks * width)),
      lhsExtreme(e.allocate(e.i32, tile.tiling.maxRows / height)),
      panelExtreme(e.reserveStack(e.i32)),
      zeros(e.allocate(e.f32, height * width)) {
  for (int64_t i = 0; i < height * width / lanes; ++i)
    sums.push_back(e.reserveStack(VectorType::get(lanes, e.f32)));
}

void PanelEmitter::forEachSum(
    function_ref<void(Pointer, int64_t, int64_t)> body) {
  for (int64_t i = 0; i < height; ++i)
    for (int64_t j = 0; j < width; j += lanes)
      body(sums[(i * width + j) / lanes], i, j);
}

void PanelEmitter::packLhs() {
  e.loop(0, tile.rows, height, [&](Expr first) {
    Pointer extreme = e.variable(e.constant(e.i32, 0));
    e.loop(first, first + height, 1, [&](Expr row) {
      tile.lhs.decodeRow(tile.lhs.getCodes(row, k), lhsValues + row * chunk,
                         depth, packing.step, Order::Natural);
      if (tile.hasBlocks())
        tile.lhs.widenScales(row, k, depth, lhsScales + row * numBlocks, 1,
                             extreme);
    });
    (lhsExtreme + first / height).store(extreme.load());
  });
}

/// Lays the panel out as [K / perLane][width][perLane].
void PanelEmitter::packPanel(Expr col) {
  // The copy pads the rows, and spreads them over the cache's sets.
  Pointer codes = e.allocate(e.i8, width * chunk);
  e.loop(width, [&](Expr i) {
    copyRow(tile.rhs.getCodes(col + i, k), codes + i * chunk, depth,
            /*pad=*/true);
  });
  // Codes are transposed before they are decoded, while they are narrow.
  int64_t perLane = packing.perLane;
  int64_t group = std::min(width, 4 * lanes / perLane);
  Type unit = e.getIntegerType(8 * perLane);
  e.loop(0, depth, 16, [&](Expr i) {
    e.loop(0, width, group, [&](Expr j) {
      SmallVector<Expr> columns =
          loadColumns((codes + j * chunk + i).as(unit), chunk / perLane, group);
      Pointer target = panel + i * width + j * perLane;
      for (Expr column : columns) {
        target.store(tile.rhs.decode(column.as(e.i8), Order::Natural));
        target = target + width * perLane;
      }
    });
  });
}

void PanelEmitter::packPanelScales(Expr col) {
  panelExtreme.store(e.constant(e.i32, 0));
  e.loop(width, [&](Expr i) {
    tile.rhs.widenScales(col + i, k, depth, panelScales + i, width,
                         panelExtreme);
  });
}

/// Adds the products of [`first`, `end`) of the chunk to the registers.
void PanelEmitter::multiply(Expr row, Expr first, Expr end) {
  Pointer rows = lhsValues + row * chunk;
  e.loop(first, end, packing.perLane, [&](Expr i) {
    SmallVector<Expr> rhs;
    for (int64_t j = 0; j < width; j += lanes)
      rhs.push_back(
          (panel + i * width + j * packing.perLane).load(packing.perRegister));
    Expr lhs;
    forEachSum([&](Pointer sum, int64_t r, int64_t j) {
      if (j == 0)
        lhs = packing.loadBroadcast(rows + i + r * chunk);
      sum.store(packing.accumulate(sum.load(), lhs, rhs[j / lanes]));
    });
  });
}

void PanelEmitter::emitBlocks(Expr row, Pointer before, Pointer after) {
  int64_t size = tile.lhs.getBlockDepth();
  Expr extreme = (lhsExtreme + row / height).load() | panelExtreme.load();
  Pointer spilled = e.allocate(e.f32, height * width);
  e.loop(0, depth, size, [&](Expr first) {
    forEachSum([&](Pointer sum, int64_t, int64_t) {
      sum.store(e.zeros(e.f32, lanes));
    });
    multiply(row, first, min(first + size, depth));

    Pointer totals = select(first == 0, before, after);
    Pointer lhs = lhsScales + row * numBlocks + first / size;
    Pointer rhs = panelScales + first / size * width;
    auto addInF32 = [&] {
      forEachSum([&](Pointer sum, int64_t i, int64_t j) {
        Expr scale = (lhs + i * numBlocks).load().splat(lanes);
        scale = scale * (rhs + j).load(lanes);
        Expr total = (totals + (i * width + j)).load(lanes);
        (after + (i * width + j)).store(mulAdd(sum.load(), scale, total));
      });
    };
    auto addInF64 = [&] {
      forEachSum([&](Pointer sum, int64_t i, int64_t j) {
        (spilled + (i * width + j)).store(sum.load());
      });
      e.loop(0, height * width, lanes, [&](Expr at) {
        Expr scale = (lhs + at / width * numBlocks).load().splat(lanes);
        Expr sum = (spilled + at).load(lanes);
        sum = scaleInF64(sum, scale, (rhs + at % width).load(lanes));
        (after + at).store((totals + at).load(lanes) + sum);
      });
    };
    e.when(extreme == 0, addInF32, addInF64);
  });
}

void PanelEmitter::emitMicroTile(Expr row, Expr col) {
  Pointer after = tile.getSums(row, col);
  Pointer before = select(k == 0, zeros, after);
  if (tile.hasBlocks())
    return emitBlocks(row, before, after);
  forEachSum([&](Pointer sum, int64_t i, int64_t j) {
    sum.store((before + (i * width + j)).load(lanes));
  });
  multiply(row, e.index(0), depth);
  forEachSum([&](Pointer sum, int64_t i, int64_t j) {
    (after + (i * width + j)).store(sum.load());
  });
}

void PanelEmitter::emit() {
  Expr total = e.getSize('K');
  zeros.clear(height * width);
  e.when(total == 0,
         [&] { tile.sums.clear(tile.tiling.maxRows * tile.tiling.maxCols); });
  e.loop(0, total, chunk, [&](Expr first) {
    k = first;
    depth = min(total - k, chunk);
    packLhs();
    e.loop(0, tile.cols, width, [&](Expr col) {
      packPanel(col);
      if (tile.hasBlocks())
        packPanelScales(col);
      e.loop(0, tile.rows, height, [&](Expr row) { emitMicroTile(row, col); });
    });
  });
}

void emitPanelSums(Emitter &e, const ProductTile &tile) {
  PanelEmitter(e, tile).emit();
}

} // namespace mlir::fp8::cpu
