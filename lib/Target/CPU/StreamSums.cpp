// The sums of a tile with a few rows, as in decoding a token. Each code of the
// right operand is used too few times to repay a trip through the cache, so it
// is decoded in a register, and the lanes run along K.

#include "Product.h"

namespace mlir::fp8::cpu {

ProductTiling getStreamTiling(const Isa &isa, int64_t rows) {
  return {rows, isa.lanes == 16 ? 4 : 2, rows, 256};
}

namespace {

class StreamEmitter {
public:
  StreamEmitter(Emitter &e, const ProductTile &tile);
  void emit();

private:
  /// The decoded rows of one chunk of K stay in the second-level cache.
  static constexpr int64_t kChunk = 1 << 14;

  void emitColumns(Expr col);
  void emitStep(Pointer codes, Expr first, Expr count, Pointer scales,
                ArrayRef<Pointer> sums);
  void emitExtremeColumns(Expr col);
  SmallVector<Expr> decodeStep(Pointer codes, Expr count);
  Expr multiply(Expr sum, Pointer lhs, ArrayRef<Expr> rhs);
  void addToTile(Expr row, Expr col, Expr sums);

  Emitter &e;
  const ProductTile &tile;
  const Packing packing;
  const int64_t lanes, height, width;
  /// The codes that one iteration takes, and those of them that share a scale.
  const int64_t step, block;
  Expr k, depth;
  Pointer lhsValues, lhsScales, rhsScales;
};

} // namespace

StreamEmitter::StreamEmitter(Emitter &e, const ProductTile &tile)
    : e(e), tile(tile), packing(e), lanes(e.isa.lanes),
      height(tile.tiling.microRows), width(tile.tiling.microCols),
      step(std::max(packing.step, tile.lhs.getBlockDepth())),
      block(tile.hasBlocks() ? tile.lhs.getBlockDepth() : step),
      lhsValues(e.allocate(packing.element, height * kChunk)),
      lhsScales(e.allocate(e.f32, height * kChunk / block)),
      rhsScales(e.allocate(e.f32, width * kChunk / block)) {}

/// The registers of one step's values. A `count` limits the codes.
SmallVector<Expr> StreamEmitter::decodeStep(Pointer codes, Expr count) {
  SmallVector<Expr> registers;
  for (int64_t i = 0; i < step; i += packing.step) {
    Span span(packing.step);
    if (count)
      span.count = min(max(count - i, 0), packing.step);
    Expr values = tile.rhs.decode((codes + i).load(span));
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

/// One step of one column, against every row.
void StreamEmitter::emitStep(Pointer codes, Expr first, Expr count,
                             Pointer scales, ArrayRef<Pointer> sums) {
  SmallVector<Expr> registers = decodeStep(codes + first, count);
  for (int64_t i = 0; i < step; i += block) {
    ArrayRef<Expr> rhs = ArrayRef(registers).slice(i / packing.perRegister,
                                                   block / packing.perRegister);
    auto emitBlock = [&] {
      for (int64_t row = 0; row < height; ++row) {
        Pointer lhs = lhsValues + first + (row * kChunk + i);
        if (!tile.hasBlocks()) {
          sums[row].store(multiply(sums[row].load(), lhs, rhs));
          continue;
        }
        Expr index = first / block + i / block;
        Expr sum = multiply(e.zeros(e.f32, lanes), lhs, rhs);
        sum = sum * (scales + index).load().splat(lanes);
        Expr scale = (lhsScales + index + row * kChunk / block).load();
        sums[row].store(mulAdd(sum, scale.splat(lanes), sums[row].load()));
      }
    };
    // A block past the end has no scale.
    if (count && i > 0)
      e.when(count > i, emitBlock);
    else
      emitBlock();
  }
}

void StreamEmitter::addToTile(Expr row, Expr col, Expr sums) {
  Pointer total = tile.getSums(row, col);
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
      emitStep(codes[j], first, span.count, rhsScales + j * kChunk / block,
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
    tile.rhs.decodeRow(tile.rhs.getCodes(col + j, k), rhsValues, depth, step);
    e.loop(height, [&](Expr row) {
      Pointer total = e.variable(e.zeros(e.f32, lanes));
      e.loop(0, depth, size, [&](Expr i) {
        Expr sum = multiply(e.zeros(e.f32, lanes), lhsValues + row * kChunk + i,
                            (rhsValues + i).load(size));
        Expr lhs = (lhsScales + (row * kChunk + i) / block).load().splat(lanes);
        Expr rhs = (rhsScales + (j * kChunk + i) / block).load().splat(lanes);
        total.store(total.load() + scaleInF64(sum, lhs, rhs));
      });
      addToTile(row, col + j, total.load());
    });
  });
}

void StreamEmitter::emit() {
  Expr total = e.getSize('K');
  tile.sums.clear(height * tile.tiling.maxCols);
  e.loop(0, total, kChunk, [&](Expr first) {
    k = first;
    depth = min(total - k, kChunk);
    Pointer lhsExtreme = e.variable(e.constant(e.i32, 0));
    e.loop(height, [&](Expr row) {
      tile.lhs.decodeRow(tile.lhs.getCodes(row, k), lhsValues + row * kChunk,
                         depth, step);
      if (tile.hasBlocks())
        tile.lhs.widenScales(row, k, depth, lhsScales + row * (kChunk / block),
                             1, lhsExtreme);
    });
    e.loop(0, tile.cols, width, [&](Expr col) {
      if (!tile.hasBlocks())
        return emitColumns(col);
      Pointer extreme = e.variable(lhsExtreme.load());
      e.loop(width, [&](Expr j) {
        tile.rhs.widenScales(col + j, k, depth,
                             rhsScales + j * (kChunk / block), 1, extreme);
      });
      e.when(
          extreme.load() == 0, [&] { emitColumns(col); },
          [&] { emitExtremeColumns(col); });
    });
  });
}

void emitStreamSums(Emitter &e, const ProductTile &tile) {
  StreamEmitter(e, tile).emit();
}

} // namespace mlir::fp8::cpu
