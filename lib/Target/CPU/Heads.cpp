#include "Heads.h"
#include "Evaluator.h"
#include "Vectors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

Pointer Words::at(Operand row) const {
  return row.expr ? data + row.expr * stride : data + row.constant * stride;
}

Expr isBelow(Expr a, Expr b) {
  Emitter &e = a.getEmitter();
  return e.wrap(arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, a, b));
}

static int64_t getKnownSize(const KernelSignature &signature, char name) {
  return signature.sizes[signature.findSize(name)].value;
}

int64_t getQueryBlock(const KernelSignature &signature) {
  return std::max(getKnownSize(signature, 'D'), getKnownSize(signature, 'E')) >
                 128
             ? 128
             : 256;
}

Heads::Heads(Emitter &e, int64_t tile)
    : e(e), op(*Scores::get(e.signature.attention)), packing(e),
      keySize(getKnownSize(e.signature, 'D')),
      valueSize(getKnownSize(e.signature, 'E')), lanes(e.isa.lanes),
      height(lanes == 16 ? 8 : 4), width(2 * lanes), tile(tile),
      block(getQueryBlock(e.signature)), keys(allocateValues(tile, keySize)),
      queries(allocateStrips(keySize)), scores(allocateWords(tile, width)),
      zeros(e.allocate(e.f32, width)) {
  zeros.clear(width);
}

Words Heads::allocateWords(int64_t rows, int64_t length) {
  int64_t stride = llvm::alignTo(length, width);
  // An odd number of cache lines spreads long rows over the cache's sets.
  stride += stride >= 128 ? 16 : 0;
  return {e.allocate(e.f32, rows * stride), stride};
}

Words Heads::allocateValues(int64_t rows, int64_t length) {
  return allocateWords(rows, llvm::alignTo(length, 64) / packing.perLane);
}

Words Heads::allocateStrips(int64_t length) {
  return allocateWords(block / width * llvm::alignTo(length, width), width);
}

Words Heads::getStrip(Words strips, Expr query, int64_t length) const {
  return {strips.data + query * int64_t(llvm::alignTo(length, width)), width};
}

void Heads::decode(Value heads, Expr offset, Expr pitch, Expr count,
                   Operand length, Words target, Operand rows, int64_t width) {
  int64_t step = packing.step;
  e.loop(rows, [&](Expr row) {
    Pointer source = e.getInput(heads) + offset + row * pitch;
    Pointer values = target.at(row).as(packing.element);
    Expr own = select(row < count, length, e.index(0));
    e.loop(0, llvm::alignTo(width, 64), step, [&](Expr i) {
      auto move = [&](Span span) {
        (values + i)
            .store(decodeValues((source + i).load(span),
                                getElementTypeOrSelf(heads)));
      };
      auto movePart = [&] { move({step, max(own - i, 0)}); };
      e.when(own - i < step, movePart, [&] { move(step); });
    });
  });
}

void Heads::decodeRows(Value heads, Expr entry, Expr first, Expr count,
                       Words target, Operand rows) {
  int64_t length = typeOf(heads).getDimSize(2);
  decode(heads, (entry * e.getLength(heads, 1) + first) * length,
         e.index(length), count, length, target, rows, length);
}

void Heads::transposeQueries(Words rows, int64_t length, Words strips) {
  e.loop(0, roundUp(numQueries, width), lanes, [&](Expr query) {
    Words strip = getStrip(strips, query / width * width, length);
    e.loop(0, llvm::divideCeil(length, packing.perLane), 4, [&](Expr i) {
      for (auto [j, column] :
           llvm::enumerate(loadColumns(rows.at(query) + i, rows.stride, lanes)))
        (strip.at(i + int64_t(j)) + query % width).store(column);
    });
  });
}

void Heads::forEachOutput(Words strips, int64_t length,
                          function_ref<void(Expr, Expr, Expr, Span)> store) {
  e.loop(0, numQueries, 4, [&](Expr first) {
    Words strip = getStrip(strips, first / width * width, length);
    e.loopCompactly(e.index(length), lanes, [&](Expr col, Span span) {
      SmallVector<Expr> rows =
          loadColumns(strip.at(col) + first % width, width, lanes);
      for (int64_t i : llvm::seq<int64_t>(rows.size()))
        e.when(first + i < numQueries,
               [&] { store(first + i, col, rows[i], span); });
    });
  });
}

Words Heads::pairRows(Words rows, int64_t capacity, Expr count,
                      int64_t length) {
  if (!packing.hasPairs)
    return rows;
  Words pairs = allocateWords(capacity / 2, length);
  e.loop(count / 2, [&](Expr i) {
    e.loop(0, llvm::alignTo(length, width), width, [&](Expr col) {
      auto load = [&](Expr row) {
        return (rows.at(row).as(e.i16) + col).load(width);
      };
      Expr even = load(i * 2), odd = load(i * 2 + 1);
      (pairs.at(i) + col).store(shuffle(even, odd, 2 * width, [&](int64_t at) {
        return at / 2 + at % 2 * width;
      }));
    });
  });
  return pairs;
}

Expr Heads::join(ArrayRef<Expr> values) const {
  if (!packing.hasPairs)
    return values[0];
  return ((values[0].as(e.i32) >> 16) | values[1].as(e.i32)).as(e.f32);
}

void Heads::multiply(Words lhs, int64_t step, Words rhs, Operand rows,
                     Operand depth, Start start, Finish finish) {
  e.loop(0, rows, height, [&](Expr first) {
    SmallVector<Pointer> sums;
    for (int64_t i = 0; i < 2 * height; ++i)
      sums.push_back(
          e.variable(start ? start(first + i / 2, e.index(i % 2 * lanes))
                           : e.zeros(e.f32, lanes)));
    e.loop(depth, [&](Expr k) {
      Expr columns[] = {rhs.at(k).load(lanes), (rhs.at(k) + lanes).load(lanes)};
      Pointer words = lhs.at(first) + k * step;
      for (int64_t i = 0; i < height; ++i) {
        Expr word = packing.loadBroadcast(words + i * lhs.stride);
        for (int64_t j : {0, 1})
          sums[2 * i + j].store(
              packing.accumulate(sums[2 * i + j].load(), word, columns[j]));
      }
    });
    for (int64_t i = 0; i < 2 * height; ++i)
      finish(first + i / 2, e.index(i % 2 * lanes), sums[i].load());
  });
}

void Heads::enterBlock(Expr index, Expr first) {
  head = index;
  firstQuery = first;
  numQueries = min(e.getSize('T') - first, block);
}

void Heads::forEachTile(function_ref<void()> body) {
  Expr first = e.index(0), end = e.getSize('S');
  if (op.firstKey)
    first = max(firstQuery + *op.firstKey, 0) / tile * tile;
  if (op.lastKey)
    end = min(end, firstQuery + numQueries + *op.lastKey);
  e.loop(first, end, tile, [&](Expr key) {
    firstKey = key;
    numKeys = min(e.getSize('S') - key, tile);
    body();
  });
}

std::pair<Expr, Expr> Heads::getSeeingStrips() const {
  Expr first = e.index(0), end = numQueries;
  if (op.lastKey)
    first = max(firstKey - firstQuery - *op.lastKey, 0) / width * width;
  if (op.firstKey)
    end = max(min(end, firstKey + numKeys - firstQuery - *op.firstKey), 0);
  return {first, max(roundUp(end, width), first)};
}

Expr Heads::countSeen(Expr query) const {
  Expr count = numKeys;
  if (op.lastKey)
    count = min(count, firstQuery + query + (width + *op.lastKey) - firstKey);
  return roundUp(count, height);
}

Expr Heads::loadBias(Expr key, Expr query) const {
  Expr row = head / op.biasRepeat % e.getSize('P') * e.getSize('S') +
             min(key, e.getSize('S') - 1);
  Pointer bias = e.getInput(op.bias);
  if (e.signature.shapes.at(op.bias).back().block == BlockShape::kWhole)
    return fromStorage((bias + row).load(), op.bias).splat(lanes);
  Expr total = e.getSize('T');
  return fromStorage((bias + row * total + query)
                         .load({lanes, max(min(total - query, lanes), 0)}),
                     op.bias);
}

/// Puts the bias and the mask into `scores`, and returns whether a key counts.
Expr Heads::fillOffsets(Expr query, Expr count, Pointer maxima) {
  Expr steps = e.wrap(arith::ConstantOp::create(
      e, e.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(lanes)))));
  Pointer counts = e.variable(e.zeros(e.i32, lanes));
  e.loop(count, [&](Expr row) {
    for (int64_t col : {int64_t(0), lanes}) {
      Expr key = firstKey + row, first = firstQuery + query + col;
      Expr ahead = (key - first).to(e.i32).splat(lanes) - steps;
      Expr isSeen = (row < numKeys).splat(lanes);
      if (op.firstKey)
        isSeen = isSeen & (ahead > *op.firstKey - 1);
      if (op.lastKey)
        isSeen = isSeen & (ahead < *op.lastKey + 1);
      Expr offset =
          select(isSeen, op.bias ? loadBias(key, first) : e.zeros(e.f32, lanes),
                 e.real(kMinusInfinity, lanes));
      (scores.at(row) + col).store(offset);
      Expr isLost = isBelow(offset - (maxima + query + col).load(lanes),
                            e.real(-1e30f, lanes));
      counts.store(select(isLost, counts.load(), counts.load() | 1));
    }
  });
  return any(counts.load() > 0);
}

void Heads::score(Expr query, Expr count, Pointer maxima,
                  function_ref<void()> body, function_ref<void()> otherwise) {
  Expr first = firstQuery + query;
  Expr hasOffsets = op.bias ? e.constant(e.getI1Type(), 1) : numKeys < count;
  if (op.firstKey)
    hasOffsets = hasOffsets | (firstKey < first + (width - 1 + *op.firstKey));
  if (op.lastKey)
    hasOffsets = hasOffsets | (firstKey + count - 1 > first + *op.lastKey);
  Pointer counts = e.variable(e.constant(e.getI1Type(), 1).to(e.i32));
  e.when(hasOffsets,
         [&] { counts.store(fillOffsets(query, count, maxima).to(e.i32)); });
  auto compute = [&] {
    Expr factor =
        e.real(op.factor, 0) * loadScalar(op.qInv) * loadScalar(op.kInv);
    Pointer offsets = select(hasOffsets, scores.data, zeros);
    Expr stride = select(hasOffsets, width, e.index(0));
    multiply(keys, 1, getStrip(queries, query, keySize), count,
             llvm::divideCeil(keySize, packing.perLane), nullptr,
             [&](Expr row, Expr col, Expr sums) {
               (scores.at(row) + col)
                   .store(mulAdd(sums, factor.splat(lanes),
                                 (offsets + row * stride + col).load(lanes)));
             });
    body();
  };
  e.when(counts.load() > 0, compute, otherwise);
}

Expr Heads::exponentiate(Expr x) const {
  // The sum's last place is 1, and its low bits are the f32 exponent of 2^n.
  Expr shift = e.real(0x1.8p23f + 127, lanes),
       log2e = e.real(llvm::numbers::log2ef, lanes);
  Expr sum = mulAdd(x, log2e, shift);
  Expr rest = mulAdd(x, log2e, shift - sum);
  Expr power = e.real(1.32647272e-3f, lanes);
  for (float term :
       {9.67151265e-3f, 5.55073374e-2f, 0.240222421f, 0.693146978f, 1.0f})
    power = mulAdd(power, rest, e.real(term, lanes));
  return select(isBelow(x, e.real(-87, lanes)), 0,
                power * (sum.as(e.i32) << 23).as(e.f32));
}

} // namespace mlir::fp8::cpu
