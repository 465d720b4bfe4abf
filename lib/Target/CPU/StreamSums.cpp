// The sums of a tile with a few rows, as in decoding a token. Each code of the
// right operand is used too few times to repay a trip through the cache, so it
// is decoded in a register, and the lanes run along K.

#include "Product.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fp8::cpu {

ProductTiling getStreamTiling(const Isa &isa, int64_t rows) {
  // Enough sums to hide the latency of a multiply-add.
  return {rows, isa.lanes == 16 || rows == 1 ? 4 : 2, rows, rows};
}

/// Within 32 elements, the order in which placeBits gives them.
static Expr deinterleave(Expr values) {
  return shuffle(values, values, 32,
                 [](int64_t lane) { return lane % 8 * 4 + lane / 8; });
}

/// Moves the bits of 32 E4M3 codes into four registers of f32s, which are then
/// 2^120 times too small. That is twice as fast as converting them, but only
/// for normal numbers.
static SmallVector<Expr> placeBits(Expr codes) {
  Emitter &e = codes.getEmitter();
  auto swap = [](Expr bytes, int64_t distance) {
    return shuffle(bytes, bytes, 32,
                   [&](int64_t lane) { return lane ^ distance; });
  };
  Expr four = e.constant(codes.as(e.i16).getType(), 4);
  SmallVector<Expr> registers(4);
  for (int64_t byte : {0, 1}) {
    Value halves = (byte ? codes : swap(codes, 1)).as(e.i16);
    Expr placed = e.wrap(arith::ShRSIOp::create(e, halves, four)).as(e.i8);
    for (int64_t half : {0, 1})
      registers[2 * half + byte] =
          ((half ? placed : swap(placed, 2)).as(e.i32) & int32_t(0x87F00000))
              .as(e.f32);
  }
  return registers;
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

  void enlargeRow(Expr row);
  void emitColumns(Expr col);
  void emitStep(Pointer codes, Expr first, Expr count, Pointer scales,
                ArrayRef<Pointer> sums);
  void emitPlacedStep(ArrayRef<Pointer> codes, Expr first, Span span,
                      ArrayRef<Pointer> sums);
  void prefetch(Pointer codes, Expr first);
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
  /// Whether placeBits decodes. The left operand is then enlarged as far as it
  /// has room, and `rowGains` make up for the rest.
  const bool places;
  Expr k, depth;
  Pointer lhsValues, lhsScales, rhsScales, rowGains, totals;
};

} // namespace

StreamEmitter::StreamEmitter(Emitter &e, const ProductTile &tile)
    : e(e), tile(tile), packing(e), lanes(e.isa.lanes),
      height(tile.tiling.microRows), width(tile.tiling.microCols),
      step(std::max<int64_t>(packing.step, tile.hasBlocks()
                                               ? tile.lhs.getBlockDepth()
                                               : 4 * lanes)),
      block(tile.hasBlocks() ? tile.lhs.getBlockDepth() : step),
      numScales(kChunk / block + lanes),
      places(!tile.hasBlocks() && lanes == 8 &&
             tile.rhs.getCodeFormat() == Format::E4M3),
      lhsValues(e.allocate(packing.element, height * kChunk)),
      lhsScales(e.allocate(e.f32, height * numScales)),
      rhsScales(e.allocate(e.f32, width * numScales)),
      rowGains(e.allocate(e.f32, height)),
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

void StreamEmitter::prefetch(Pointer codes, Expr first) {
  // The hardware prefetcher does not run far enough ahead of so much work.
  // After the end of the row comes the one that takes its place.
  constexpr int64_t kAhead = 2048;
  Expr total = e.getSize('K');
  Expr skip = select(k + first + kAhead < total, 0, total * (width - 1));
  for (int64_t i = 0; i < step; i += 64)
    (codes + first + skip + (kAhead + i)).prefetch();
}

/// One step of all columns.
void StreamEmitter::emitPlacedStep(ArrayRef<Pointer> codes, Expr first,
                                   Span span, ArrayRef<Pointer> sums) {
  SmallVector<Expr> loaded;
  Expr least;
  for (Pointer column : codes) {
    prefetch(column, first);
    Expr bytes = loaded.emplace_back((column + first).load(span));
    // Without their signs, NaN, zero and the subnormals then come first.
    Expr key = bytes + bytes + (2 - 128);
    least = least ? min(least, key) : key;
  }
  auto add = [&](bool converts) {
    for (auto [j, bytes] : llvm::enumerate(loaded)) {
      Expr values =
          converts ? tile.rhs.decode(deinterleave(bytes), Order::Any) : Expr();
      SmallVector<Expr> placed =
          converts ? SmallVector<Expr>() : placeBits(bytes);
      for (int64_t i = 0; i < 4 * height; ++i) {
        int64_t row = i / 4, at = i % 4 * lanes;
        Expr lhs = (lhsValues + first + (row * kChunk + at)).load(lanes);
        Pointer sum = sums[j * height + row];
        sum.store(converts ? mulAdd(lhs * e.real(0x1p-112f, lanes),
                                    values.slice(at, lanes), sum.load())
                           : mulAdd(lhs, placed[i % 4], sum.load()));
      }
    }
  };
  if (span.count)
    return add(true);
  e.when(any(least < 18 - 128), [&] { add(true); }, [&] { add(false); });
}

/// One step of one column, against every row.
void StreamEmitter::emitStep(Pointer codes, Expr first, Expr count,
                             Pointer scales, ArrayRef<Pointer> sums) {
  prefetch(codes, first);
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
  Expr sum = reduceSum(sums);
  total.store(total.load() + (places ? sum * (rowGains + row).load() : sum));
}

void StreamEmitter::emitColumns(Expr col) {
  SmallVector<Pointer> sums, codes;
  for (int64_t i = 0; i < width * height; ++i)
    sums.push_back(e.variable(e.zeros(e.f32, lanes)));
  for (int64_t j = 0; j < width; ++j)
    codes.push_back(tile.rhs.getCodes(col + j, k));
  e.loopVectors(depth, step, [&](Expr first, Span span) {
    if (places)
      return emitPlacedStep(codes, first, span, sums);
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

/// By 2^104, beyond the 256 of its gain. Only wide values can have less room.
void StreamEmitter::enlargeRow(Expr row) {
  Pointer values = lhsValues + row * kChunk;
  Pointer amax = e.variable(e.zeros(e.i32, step));
  e.loop(0, depth, step, [&](Expr i) {
    amax.store(max(amax.load(), (values + i).load(step).as(e.i32) & INT32_MAX));
  });
  Expr excess = max((reduceMax(amax.load()) >> 23) - (254 - 104), 0);
  auto getPower = [&](Expr exponent) {
    return ((exponent + 127) << 23).as(e.f32);
  };
  Expr factor = getPower(excess * -1 + 104).splat(step);
  e.loop(0, depth, step, [&](Expr i) {
    (values + i).store(deinterleave((values + i).load(step)) * factor);
  });
  (rowGains + row).store(getPower(excess + 8));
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
      if (places)
        enlargeRow(row);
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
