// The sums of a tile with many rows. For each chunk of K, the right operand is
// decoded into the second-level cache, and the left one, a strip of rows at a
// time, into the first.

#include "Kernels.h"
#include "Product.h"
#include "Vectors.h"

namespace mlir::fp8::cpu {

ProductTiling getPanelTiling(const Isa &isa, bool hasTallBands) {
  // A micro-tile has enough sums to hide the latency of a multiply-add.
  int64_t height = isa.lanes == 16 ? 8 : isa.lanes == 8 ? 6 : 3;
  return {height, isa.lanes == 16 ? 32 : 16, 512,
          hasTallBands ? kLargestBlock : 48};
}

/// A decoded chunk of the right operand takes 256 KiB, so that the tile's sums
/// can stay in the second-level cache beside it.
static int64_t getChunk(const Packing &packing, int64_t blockDepth) {
  int64_t chunk = (64 << 10) / kTileCols * packing.perLane;
  // Short blocks would take more room for their scales than for their values.
  return blockDepth ? std::min(chunk, 64 * blockDepth) : chunk;
}

namespace {

class PanelEmitter {
public:
  PanelEmitter(Emitter &e, const ProductTile &tile, const Epilogue &epilogue);
  void emit();

private:
  void decodeRows(const Factor &factor, Expr first, int64_t count,
                  Pointer extreme);
  void packPanel(Expr col);
  void emitBand(Expr first);
  void emitMicroTile(Expr col, Pointer after);
  void emitBlocks(Expr col, Expr extreme, Pointer before, Pointer after);
  void addBlock(Pointer lhs, Pointer rhs, Pointer before, Pointer after);
  void addExtremeBlock(Pointer lhs, Pointer rhs, Pointer before, Pointer after);
  void multiply(Expr col, Expr first, Expr end);
  /// Runs `body` on each register of sums, with its row and first column.
  void forEachSum(function_ref<void(Pointer, int64_t, int64_t)> body);

  Emitter &e;
  const ProductTile &tile;
  const Epilogue &epilogue;
  const Packing packing;
  const int64_t lanes, height, width;
  /// The length of a chunk of K, and the room for the scales of one row of it.
  const int64_t chunk, numScales;
  /// Between decoded rows; odd in cache lines, to spread them over the sets.
  const int64_t stride;
  /// Whether the decoded values include their scales, but for extreme ones.
  const bool folds;
  /// The current chunk.
  Expr k, depth;
  /// A strip of the left operand, or the rows that become a panel.
  Pointer rows, rowScales;
  /// A panel is `lanes` columns, laid out as [K / perLane][lanes][perLane].
  Pointer panels;
  /// Laid out as [block][column].
  Pointer panelScales;
  /// A flag for the strip, and one for each micro-tile's columns.
  Pointer stripExtreme, panelExtreme;
  Pointer zeros;
  SmallVector<Pointer> sums;
};

} // namespace

PanelEmitter::PanelEmitter(Emitter &e, const ProductTile &tile,
                           const Epilogue &epilogue)
    : e(e), tile(tile), epilogue(epilogue), packing(e), lanes(e.isa.lanes),
      height(tile.tiling.microRows), width(tile.tiling.microCols),
      chunk(getChunk(packing, tile.lhs.getBlockDepth())),
      numScales(tile.hasBlocks()
                    ? llvm::alignTo(chunk / tile.lhs.getBlockDepth(), lanes)
                    : 0),
      stride(chunk + 16 * packing.perLane),
      folds(tile.lhs.canFoldScales() && tile.rhs.canFoldScales()),
      rows(e.allocate(packing.element, lanes * stride)),
      rowScales(e.allocate(e.f32, lanes * numScales)),
      panels(e.allocate(packing.element, chunk * kTileCols)),
      panelScales(e.allocate(e.f32, numScales * kTileCols)),
      stripExtreme(e.reserveStack(e.i32)),
      panelExtreme(e.allocate(e.i32, kTileCols / width)),
      zeros(e.allocate(e.f32, height * kTileCols)) {
  for (int64_t i = 0; i < height * width / lanes; ++i)
    sums.push_back(e.reserveStack(VectorType::get(lanes, e.f32)));
}

void PanelEmitter::forEachSum(
    function_ref<void(Pointer, int64_t, int64_t)> body) {
  for (int64_t i = 0; i < height; ++i)
    for (int64_t j = 0; j < width; j += lanes)
      body(sums[(i * width + j) / lanes], i, j);
}

void PanelEmitter::decodeRows(const Factor &factor, Expr first, int64_t count,
                              Pointer extreme) {
  e.loop(count, [&](Expr i) {
    Pointer own = rowScales + i * numScales;
    if (tile.hasBlocks())
      factor.widenScales(first + i, k, depth, own, extreme, folds);
    factor.decodeRow(factor.getCodes(first + i, k), rows + i * stride, depth,
                     packing.step, Order::Natural, folds ? own : Pointer());
  });
}

void PanelEmitter::packPanel(Expr col) {
  decodeRows(tile.rhs, col, lanes, panelExtreme + col / width);
  Pointer panel = (panels + col * chunk).as(e.f32);
  e.loop(0, ceilDiv(depth, packing.perLane), 4, [&](Expr i) {
    Pointer target = panel + i * lanes;
    for (Expr column :
         loadColumns(rows.as(e.f32) + i, stride / packing.perLane, lanes)) {
      target.store(column);
      target = target + lanes;
    }
  });
  if (!tile.hasBlocks())
    return;
  e.loop(0, ceilDiv(depth, tile.lhs.getBlockDepth()), 4, [&](Expr block) {
    Pointer target = panelScales + block * kTileCols + col;
    for (Expr column : loadColumns(rowScales + block, numScales, lanes)) {
      target.store(column);
      target = target + kTileCols;
    }
  });
}

/// Adds the products of [`first`, `end`) of the chunk to the registers.
void PanelEmitter::multiply(Expr col, Expr first, Expr end) {
  Pointer panel = panels + col * chunk;
  e.loop(first, end, packing.perLane, [&](Expr i) {
    SmallVector<Expr> rhs;
    for (int64_t j = 0; j < width; j += lanes)
      rhs.push_back((panel + i * lanes + j * chunk).load(packing.perRegister));
    Expr lhs;
    forEachSum([&](Pointer sum, int64_t r, int64_t j) {
      if (j == 0)
        lhs = packing.loadBroadcast(rows + i + r * stride);
      sum.store(packing.accumulate(sum.load(), lhs, rhs[j / lanes]));
    });
  });
}

void PanelEmitter::addBlock(Pointer lhs, Pointer rhs, Pointer before,
                            Pointer after) {
  SmallVector<Expr> columns;
  for (int64_t j = 0; j < width; j += lanes)
    columns.push_back((rhs + j).load(lanes));
  Expr row;
  forEachSum([&](Pointer sum, int64_t i, int64_t j) {
    if (j == 0)
      row = (lhs + i * numScales).load().splat(lanes);
    Expr total = (before + (i * kTileCols + j)).load(lanes);
    (after + (i * kTileCols + j))
        .store(mulAdd(sum.load(), row * columns[j / lanes], total));
  });
}

void PanelEmitter::addExtremeBlock(Pointer lhs, Pointer rhs, Pointer before,
                                   Pointer after) {
  Pointer spilled = e.allocate(e.f32, height * width);
  forEachSum([&](Pointer sum, int64_t i, int64_t j) {
    (spilled + (i * width + j)).store(sum.load());
  });
  e.loop(0, height * width, lanes, [&](Expr i) {
    Expr at = i / width * kTileCols + i % width;
    Expr a = (lhs + i / width * numScales).load().splat(lanes);
    Expr b = (rhs + i % width).load(lanes);
    Expr sum = (spilled + i).load(lanes), total = (before + at).load(lanes);
    if (folds) {
      a = select(tile.lhs.staysUnfolded(a), a, e.real(1, lanes));
      b = select(tile.rhs.staysUnfolded(b), b, e.real(1, lanes));
      return (after + at).store(total + scaleInF64(sum, a, b));
    }
    // The other elements round as they would in any other micro-tile.
    (after + at)
        .store(select(isExtreme(a) | isExtreme(b),
                      total + scaleInF64(sum, a, b),
                      mulAdd(sum, a * b, total)));
  });
}

void PanelEmitter::emitBlocks(Expr col, Expr extreme, Pointer before,
                              Pointer after) {
  int64_t size = tile.lhs.getBlockDepth();
  e.loop(0, depth, size, [&](Expr first) {
    forEachSum([&](Pointer sum, int64_t, int64_t) {
      sum.store(e.zeros(e.f32, lanes));
    });
    multiply(col, first, min(first + size, depth));

    Pointer totals = select(first == 0, before, after);
    Pointer lhs = rowScales + first / size;
    Pointer rhs = panelScales + first / size * kTileCols + col;
    if (folds)
      return addExtremeBlock(lhs, rhs, totals, after);
    e.when(
        extreme, [&] { addExtremeBlock(lhs, rhs, totals, after); },
        [&] { addBlock(lhs, rhs, totals, after); });
  });
}

void PanelEmitter::emitMicroTile(Expr col, Pointer after) {
  Pointer before = select(k == 0, zeros, after);
  auto emitPlain = [&] {
    forEachSum([&](Pointer sum, int64_t i, int64_t j) {
      sum.store((before + (i * kTileCols + j)).load(lanes));
    });
    multiply(col, e.index(0), depth);
    forEachSum([&](Pointer sum, int64_t i, int64_t j) {
      (after + (i * kTileCols + j)).store(sum.load());
    });
  };
  if (!tile.hasBlocks())
    return emitPlain();
  Expr extreme =
      (stripExtreme.load() | (panelExtreme + col / width).load()) > 0;
  if (!folds)
    return emitBlocks(col, extreme, before, after);
  // Where scales fold, micro-tiles are the same in every tiling.
  e.when(extreme, [&] { emitBlocks(col, extreme, before, after); }, emitPlain);
}

void PanelEmitter::emitBand(Expr first) {
  int64_t bandRows = tile.tiling.bandRows;
  int64_t room = llvm::alignTo(bandRows, height) * kTileCols;
  Pointer band =
      e.allocate(e.f32, llvm::divideCeil(tile.tiling.maxRows, bandRows) * room);
  // Sums wait for the next chunk only if there is one.
  Expr total = e.getSize('K'), isLast = k + depth == total;
  band = band + select(depth == total, 0, first / bandRows * room);
  e.when((total == 0) & (tile.place.rows.count > first),
         [&] { band.clear(room); });

  Expr count = min(tile.place.rows.count - first, bandRows);
  e.loop(0, count, height, [&](Expr row) {
    stripExtreme.store(e.constant(e.i32, 0));
    decodeRows(tile.lhs, first + row, height, stripExtreme);
    e.loop(0, tile.place.cols.count, width, [&](Expr col) {
      e.when(isLast, [&] { epilogue.prefetch(first + row, col); });
      emitMicroTile(col, band + row * kTileCols + col);
    });
  });
  e.when(isLast, [&] { epilogue.emit(first, band); });
}

void PanelEmitter::emit() {
  Expr total = e.getSize('K'), numRows = tile.place.rows.count;
  Expr numCols = select(numRows == 0, 0, roundUp(tile.place.cols.count, width));
  // The epilogue fills a group's last slots, which may hold no row.
  Expr covered = numRows;
  if (int64_t slot = tile.tiling.slot; slot > 1)
    covered = tile.place.rows.countSlotted(slot);
  zeros.clear(height * kTileCols);
  e.loop(0, max(total, 1), chunk, [&](Expr first) {
    k = first;
    depth = min(total - k, chunk);
    if (tile.hasBlocks())
      panelExtreme.clear(kTileCols / width);
    e.loop(0, numCols, lanes, [&](Expr col) { packPanel(col); });
    e.loop(0, max(covered, 1), tile.tiling.bandRows,
           [&](Expr row) { emitBand(row); });
  });
}

void emitPanelSums(Emitter &e, const ProductTile &tile,
                   const Epilogue &epilogue) {
  PanelEmitter(e, tile, epilogue).emit();
}

} // namespace mlir::fp8::cpu
