// The sums of a tile with a few rows, as in decoding a token. Each code of the
// right operand is used too few times to repay a trip through the cache, so it
// is decoded in a register, and the lanes run along K.

#include "Product.h"

namespace mlir::fp8::cpu {

ProductTiling getStreamTiling(const Isa &isa, int64_t rows) {
  return {rows, isa.lanes == 16 ? 4 : 2, rows, rows};
}

namespace {

class StreamEmitter {
public:
  StreamEmitter(Emitter &e, const ProductTile &tile);
  /// Returns the sums.
  Pointer emit();

private:
  /// The decoded rows of one chunk of K stay in the second-level cache.
  static constexpr int64_t kChunk = 1 << 14;

  void emitColumns(Expr col);
  void emitStep(Pointer codes, Expr first, Expr count, Pointer scales,
                ArrayRef<Pointer> sums);
  void emitExtremeColumns(Expr col);
  SmallVector<Expr> decodeStep(Pointer codes, Expr count);
  Expr loadScales(Pointer scales, Expr first);
  Expr multiply(Expr sum, Pointer lhs, ArrayRef<Expr> rhs);
  void addToTile(Expr row, Expr col, Expr sums);

  Emitter &e;
  const ProductTile &tile;
  const Packing packing;
  const int64_t lanes, height, width;
  /// The codes that one iteration takes, and those of them that share a scale.
  const int64_t step, block;
  /// The entries of a row of scales.
  const int64_t numScales;
  Expr k, depth;
  Pointer lhsValues, lhsScales, rhsScales, totals;
};

} // namespace

StreamEmitter::StreamEmitter(Emitter &e, const ProductTile &tile)
    : e(e), tile(tile), packing(e), lanes(e.isa.lanes),
      height(tile.tiling.microRows), width(tile.tiling.microCols),
      step(std::max(packing.step, tile.lhs.getBlockDepth())),
      block(tile.hasBlocks() ? tile.lhs.getBlockDepth() : step),
      numScales(kChunk / block + lanes),
      lhsValues(e.allocate(packing.element, height * kChunk)),
      lhsScales(e.allocate(e.f32, height * numScales)),
      rhsScales(e.allocate(e.f32, width * numScales)),
      totals(e.allocate(e.f32, height * kTileCols)) {}

/// The registers of one step's values. A `count` limits the codes.
SmallVector<Expr> StreamEmitter::decodeStep(Pointer codes, Expr count) {
  SmallVector<Expr> registers;
  for (int64_t i = 0; i < step; i += packing.step) {
    Span span(packing.step);
    if (count)
      span.count = min(max(count - i, 0), packing.step);
    Expr values = tile.rhs.decode((codes + i).load(span), Order::Any);
    for (int64_t j = 0; j < packing.step; j += packing.perRegister)
      registers.push_back(values.slice(j, packing.perRegister));
  }
  return registers;
}

Expr StreamEmitter::multiply(Expr sum, Pointer lhs, ArrayRef<Expr> rhs) {
  for (Expr values : rhs) {
    sum = packing.accumulate(sum, lhs.load(packing.perRegister), values);
    lhs = lhs + packing.perRegister;
  }
  return sum;
}

/// Each lane's scale, in the step from `first`.
Expr StreamEmitter::loadScales(Pointer scales, Expr first) {
  int64_t count = step / block;
  Expr entries = (scales + first / block).load(count);
  return shuffle(entries, entries, lanes,
                 [&](int64_t lane) { return lane * count / lanes; });
}

/// One step of one column, against every row.
void StreamEmitter::emitStep(Pointer codes, Expr first, Expr count,
                             Pointer scales, ArrayRef<Pointer> sums) {
  // The hardware prefetcher does not run far enough ahead of so much work.
  // After the end of the row comes the one that takes its place.
  constexpr int64_t kAhead = 2048;
  Expr total = e.getSize('K');
  Expr skip = select(k + first + kAhead < total, 0, total * (width - 1));
  for (int64_t i = 0; i < step; i += 64)
    (codes + first + skip + (kAhead + i)).prefetch();

  SmallVector<Expr> rhs = decodeStep(codes + first, count);
  for (int64_t row = 0; row < height; ++row) {
    Pointer lhs = lhsValues + first + row * kChunk;
    if (!tile.hasBlocks()) {
      sums[row].store(multiply(sums[row].load(), lhs, rhs));
      continue;
    }
    Expr sum = multiply(e.zeros(e.f32, lanes), lhs, rhs);
    sum = sum * loadScales(scales, first);
    Expr scale = loadScales(lhsScales + row * numScales, first);
    sums[row].store(mulAdd(sum, scale, sums[row].load()));
  }
}

void StreamEmitter::addToTile(Expr row, Expr col, Expr sums) {
  Pointer total = totals + row * kTileCols + col;
  total.store(total.load() + reduceSum(sums));
}

void StreamEmitter::emitColumns(Expr col) {
  SmallVector<Pointer> sums, codes;
  for (int64_t i = 0; i < width * height; ++i)
    sums.push_back(e.variable(e.zeros(e.f32, lanes)));
  for (int64_t j = 0; j < width; ++j)
    codes.push_back(tile.rhs.getCodes(col + j, k));
  e.loopVectors(depth, step, [&](Expr first, Span span) {
    for (int64_t j = 0; j < width; ++j)
      emitStep(codes[j], first, span.count, rhsScales + j * numScales,
               ArrayRef(sums).slice(j * height, height));
  });
  for (int64_t j = 0; j < width; ++j)
    for (int64_t row = 0; row < height; ++row)
      addToTile(e.index(row), col + j, sums[j * height + row].load());
}

/// The same sums, one at a time, with scales of any size.
void StreamEmitter::emitExtremeColumns(Expr col) {
  Pointer rhsValues = e.allocate(packing.element, kChunk);
  int64_t size = packing.perRegister;
  e.loop(width, [&](Expr j) {
    tile.rhs.decodeRow(tile.rhs.getCodes(col + j, k), rhsValues, depth, step,
                       Order::Any);
    e.loop(height, [&](Expr row) {
      Pointer total = e.variable(e.zeros(e.f32, lanes));
      e.loop(0, roundUp(depth, step), size, [&](Expr i) {
        Expr sum = multiply(e.zeros(e.f32, lanes), lhsValues + row * kChunk + i,
                            (rhsValues + i).load(size));
        Expr lhs = loadScales(lhsScales + row * numScales, i / step * step);
        Expr rhs = loadScales(rhsScales + j * numScales, i / step * step);
        total.store(total.load() + scaleInF64(sum, lhs, rhs));
      });
      addToTile(row, col + j, total.load());
    });
  });
}

Pointer StreamEmitter::emit() {
  Expr total = select(tile.place.rows.count == 0, 0, e.getSize('K'));
  totals.clear(height * kTileCols);
  e.loop(0, total, kChunk, [&](Expr first) {
    k = first;
    depth = min(total - k, kChunk);
    Pointer lhsExtreme = e.variable(e.constant(e.i32, 0));
    e.loop(height, [&](Expr row) {
      tile.lhs.decodeRow(tile.lhs.getCodes(row, k), lhsValues + row * kChunk,
                         depth, step, Order::Any);
      if (tile.hasBlocks())
        tile.lhs.widenScales(row, k, depth, lhsScales + row * numScales,
                             lhsExtreme);
    });
    e.loop(0, tile.place.cols.count, width, [&](Expr col) {
      if (!tile.hasBlocks())
        return emitColumns(col);
      Pointer extreme = e.variable(lhsExtreme.load());
      e.loop(width, [&](Expr j) {
        tile.rhs.widenScales(col + j, k, depth, rhsScales + j * numScales,
                             extreme);
      });
      e.when(
          extreme.load() == 0, [&] { emitColumns(col); },
          [&] { emitExtremeColumns(col); });
    });
  });
  return totals;
}

void emitStreamSums(Emitter &e, const ProductTile &tile,
                    const Epilogue &epilogue) {
  epilogue.emit(e.index(0), StreamEmitter(e, tile).emit());
}

} // namespace mlir::fp8::cpu
