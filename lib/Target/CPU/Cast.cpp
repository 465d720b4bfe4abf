// Splits a cast into tasks. A task takes a run of parts of the matrix: tiles,
// or, if the cast reduces rows, bands of whole rows.

#include "Kernels.h"
#include "Sweep.h"

namespace mlir::fp8::cpu {

/// Long rows stream best, so a tile is tall only when something runs down its
/// columns. It then has to stay in the cache, and fills whole lines of a
/// transposed copy.
static int64_t getTileCols(const TileNeeds &needs) {
  return needs.isTall() ? 256 : needs.hasWideTables ? 1024 : 1 << 14;
}

static Tile::Side getSide(Expr total, Expr first, int64_t capacity) {
  return {total, first, max(min(total - first, capacity), 0), capacity};
}

namespace {

/// The parts of the matrix, numbered in row-major order.
class Grid {
public:
  explicit Grid(Emitter &e) : e(e) {
    TileNeeds needs(e.signature, e.signature.sweeps);
    hasBands = llvm::any_of(e.signature.sweeps, [](const auto &sweep) {
      return llvm::any_of(sweep.ops, isRowReduction);
    });
    // A band is read again for each sweep, and a short matrix has few of them.
    int64_t tall = hasBands ? 64 : kLargestBlock;
    rows = std::max(needs.rowMultiple, needs.isTall() ? tall : 16);
    cols = getTileCols(needs);
    down = e.signature.groups ? e.countGroupTiles(rows) : countParts('R', rows);
    across = hasBands ? e.index(1) : countParts('C', cols);
  }

  Expr getNumParts() const { return countParts('B', 1) * down * across; }

  /// A task has enough elements to repay handing it to another thread.
  Expr getPartsPerTask() const {
    Expr width = hasBands ? e.getSize('C') : min(e.getSize('C'), cols);
    return ceilDiv(e.index(1 << 16), max(min(e.getSize('R'), rows) * width, 1));
  }

  /// The first tile of a part.
  Tile getTile(Expr number) const {
    Expr exists = e.getSize('B') > 0;
    Expr first = e.signature.groups ? e.enterGroupOfTile(number / across, rows)
                                    : number / across % down * rows;
    Tile tile{number / across / down, exists,
              getSide(e.getSize('R'), first, rows),
              getSide(e.getSize('C'), number % across * cols, cols)};
    tile.rows.count = select(exists, tile.rows.count, e.index(0));
    return tile;
  }

  bool hasBands;

private:
  Expr countParts(char size, int64_t extent) const {
    return max(ceilDiv(e.getSize(size), extent), 1);
  }

  Emitter &e;
  int64_t rows, cols;
  Expr down, across;
};

} // namespace

/// The distance to the same place in the next tile, or along a long row.
static Expr getAhead(const Tile &tile) {
  constexpr int64_t kLongRow = 1024;
  const Tile::Side &cols = tile.cols;
  if (cols.capacity > kLongRow)
    return cols.total.getEmitter().index(kLongRow);
  return select(cols.first + cols.capacity < cols.total, cols.capacity,
                cols.total * tile.rows.capacity - cols.first);
}

/// Each sweep crosses the whole band, in tiles of the width that suits it.
static void emitBand(Emitter &e, Tile tile) {
  SmallVector<ReductionTable, 4> reductions;
  Tile start = tile;
  for (size_t index : llvm::seq(e.signature.sweeps.size())) {
    const KernelSignature::Sweep &sweep = e.signature.sweeps[index];
    size_t numFinished = reductions.size();
    for (Operation *op : llvm::make_filter_range(sweep.ops, isRowReduction))
      reductions.emplace_back(e, start, op);
    int64_t cols = getTileCols(TileNeeds(e.signature, sweep));
    e.loop(0, max(start.cols.total, 1), cols, [&](Expr first) {
      tile.cols = getSide(start.cols.total, first, cols);
      emitSweep(e, index, tile, {reductions, nullptr, getAhead(tile)});
    });
    for (const ReductionTable &table :
         llvm::drop_begin(reductions, numFinished)) {
      table.finish();
      if (Pointer output = e.getOutput(table.getOp()->getResult(0)))
        table.write(output, /*transposed=*/false);
    }
  }
}

FailureOr<Expr> emitCast(KernelOp kernel, Emitter &begin, Emitter &task) {
  if (failed(checkBlocks(kernel)))
    return failure();
  Grid grid(task);
  Expr count = grid.getPartsPerTask();
  Expr first = task.getTask() * count;
  task.loop(first, min(first + count, grid.getNumParts()), 1, [&](Expr number) {
    Tile tile = grid.getTile(number);
    if (grid.hasBands)
      return emitBand(task, tile);
    emitSweep(task, 0, tile, {{}, nullptr, getAhead(tile)});
  });

  clearSharedAmaxes(begin, kernel);
  Grid all(begin);
  return ceilDiv(all.getNumParts(), all.getPartsPerTask());
}

} // namespace mlir::fp8::cpu
