// Attention's backward pass. A task takes one head of keys with all its
// queries, so that no two tasks add to one gradient.

#include "Heads.h"
#include "Kernels.h"
#include "Vectors.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"

namespace mlir::fp8::cpu {

constexpr int64_t kKeyTile = 128;

namespace {
class BackwardEmitter : Heads {
public:
  BackwardEmitter(Emitter &e, AttentionGradOp backward)
      : Heads(e, kKeyTile), backward(backward), entry(e.getTask()),
        values(allocateValues(tile, valueSize)),
        grads(allocateStrips(valueSize)), queryGrads(allocateStrips(keySize)),
        probabilities(allocateValues(tile, block)),
        slopes(allocateValues(tile, block)),
        spreads(allocateWords(tile, width)), maxima(e.allocate(e.f32, block)),
        shares(e.allocate(e.f32, block)), deltas(e.allocate(e.f32, block)),
        amax(e.variable(e.zeros(e.i32, lanes))) {}

  void emit();

private:
  Expr findSlopeScale();
  Expr invert(Expr x) const {
    return e.wrap(arith::DivFOp::create(e, e.real(1, x.getLanes()), x));
  }
  Words loadQueries(Value heads, Words strips);
  void loadFigures();
  void differentiate(Expr query, Expr count);
  void addStrip(Expr query, Expr count, Words keyPairs, Pointer counts);
  void addKeyGradient(Words weights, Words pairs, Value output, Expr scale,
                      Value inverse);
  void addBlock();

  AttentionGradOp backward;
  const Expr entry;
  const Words values, grads, queryGrads;
  /// The rounded p and dp of a tile and a block.
  const Words probabilities, slopes;
  /// The products of values and gradients for a strip, and then pairs of its
  /// dp.
  const Words spreads;
  /// For each query of the block. A share is the inverse of its sum.
  const Pointer maxima, shares, deltas;
  const Pointer amax;
  Expr slopeScale;
};
} // namespace

Expr BackwardEmitter::findSlopeScale() {
  auto scale = backward.getDpScale().getDefiningOp<ScaleOp>();
  if (!scale)
    return loadScalar(backward.getDpScale());
  Value stored = loadScalar(scale.getInput()), seen = e.getSeenAmax(scale);
  return e.wrap(buildScale(e, scale, {stored, seen}).scale);
}

/// Fills `strips`, and returns the same values with neighbouring queries
/// paired.
Words BackwardEmitter::loadQueries(Value heads, Words strips) {
  int64_t length = typeOf(heads).getDimSize(2);
  Words rows = allocateValues(block, length);
  Expr count = roundUp(numQueries, width);
  decodeRows(heads, head, firstQuery, numQueries, rows, count);
  transposeQueries(rows, length, strips);
  return pairRows(rows, block, count, length);
}

/// A query that is past the end, or that sees no key, gets no probability.
void BackwardEmitter::loadFigures() {
  Expr first = head * e.getSize('T') + firstQuery;
  e.loop(0, roundUp(numQueries, width), lanes, [&](Expr i) {
    auto load = [&](Value figures) {
      return (e.getInput(figures) + first + i)
          .load({lanes, max(min(numQueries - i, lanes), 0)});
    };
    Expr sum = load(op.sum), isEmpty = sum.as(e.i32) == 0;
    (maxima + i)
        .store(select(isEmpty, e.real(std::numeric_limits<float>::max(), lanes),
                      load(op.max)));
    (shares + i).store(select(isEmpty, 0, invert(sum)));
    (deltas + i).store(load(op.delta));
  });
}

void BackwardEmitter::differentiate(Expr query, Expr count) {
  Expr inverse = (loadScalar(op.gradInv) * loadScalar(op.vInv)).splat(width),
       largest = (maxima + query).load(width),
       share = (shares + query).load(width),
       delta = e.zeros(e.f32, width) - (deltas + query).load(width),
       scale = share * loadScalar(backward.getPScale()).splat(width),
       factor = share * e.real(op.factor, width);
  auto store = [&](Words rows, Expr row, Expr rounded) {
    (rows.at(row).as(packing.element) + query)
        .store(packing.hasPairs ? narrow(rounded, e.getBF16Type()) : rounded);
  };
  e.loop(0, count, packing.perLane, [&](Expr first) {
    SmallVector<Expr> pair;
    for (int64_t i = 0; i < packing.perLane; ++i) {
      Expr row = first + i, x = scores.at(row).load(width) - largest;
      x = select(isBelow(e.zeros(e.f32, width), x), 0, x);
      Expr power = concat({exponentiate(x.slice(0, lanes)),
                           exponentiate(x.slice(lanes, lanes))});
      store(probabilities, row,
            e.wrap(buildRound(e, power * scale, backward.getPType())));
      Expr slope =
          power * factor * mulAdd(spreads.at(row).load(width), inverse, delta);
      if (!e.signature.speculative.empty()) {
        Expr size = e.wrap(buildMagnitude(e, slope));
        amax.store(max(amax.load(),
                       max(size.slice(0, lanes), size.slice(lanes, lanes))));
      }
      pair.push_back(e.wrap(buildRound(e, slope * slopeScale.splat(width),
                                       backward.getDpType())));
      store(slopes, row, pair.back());
    }
    spreads.at(first / packing.perLane).store(join(pair));
  });
}

/// Sets `counts` unless the bias hides the whole strip.
void BackwardEmitter::addStrip(Expr query, Expr count, Words keyPairs,
                               Pointer counts) {
  auto compute = [&] {
    counts.store(e.index(1));
    multiply(values, 1, getStrip(grads, query, valueSize), count,
             llvm::divideCeil(valueSize, packing.perLane), nullptr,
             [&](Expr row, Expr col, Expr sums) {
               (spreads.at(row) + col).store(sums);
             });
    differentiate(query, count);
    Words strip = getStrip(queryGrads, query, keySize);
    multiply({keyPairs.data, 1}, keyPairs.stride, spreads,
             llvm::alignTo(keySize, height), count / packing.perLane, nullptr,
             [&](Expr row, Expr col, Expr sums) {
               Pointer total = strip.at(row) + col;
               total.store(total.load(lanes) + sums);
             });
  };
  Pointer done = e.variable(count);
  score(query, count, maxima, compute, [&] { done.store(e.index(0)); });
  e.loop(done.load(), roundUp(numKeys, height), 1, [&](Expr row) {
    for (Words rows : {probabilities, slopes})
      (rows.at(row).as(packing.element) + query)
          .store(e.zeros(packing.element, width));
  });
}

/// Adds the tile's `weights` times the block's `pairs` to `output`.
void BackwardEmitter::addKeyGradient(Words weights, Words pairs, Value output,
                                     Expr scale, Value inverse) {
  int64_t length = typeOf(output).getDimSize(2);
  auto [first, end] = getSeeingStrips();
  Expr word = first / packing.perLane;
  Words sums = spreads;
  e.loop(
      0, length, width, [&, depth = (end - first) / packing.perLane](Expr col) {
        multiply({weights.data + word, weights.stride}, 1,
                 {pairs.at(word) + col, pairs.stride}, roundUp(numKeys, height),
                 depth, nullptr, [&](Expr row, Expr at, Expr each) {
                   (sums.at(row) + at).store(each);
                 });
        Expr unscale = invert(scale).splat(width),
             factor = loadScalar(inverse).splat(width);
        Span span = length % width == 0
                        ? Span(width)
                        : Span(width, min(e.index(length) - col, width));
        e.loop(numKeys, [&](Expr row) {
          Pointer total = e.getOutput(output) + col +
                          (entry * e.getSize('S') + firstKey + row) * length;
          total.store(mulAdd(sums.at(row).load(width) * unscale, factor,
                             total.load(span)),
                      span);
        });
      });
}

void BackwardEmitter::addBlock() {
  Words queryPairs = loadQueries(op.q, queries),
        gradPairs = loadQueries(op.grad, grads);
  loadFigures();
  queryGrads.data.clear(block * llvm::alignTo(keySize, width));
  forEachTile([&] {
    Expr rows = roundUp(numKeys, height);
    decodeRows(op.k, entry, firstKey, numKeys, keys, rows);
    decodeRows(op.v, entry, firstKey, numKeys, values, rows);
    Words keyPairs = pairRows(keys, tile, rows, keySize);
    auto [first, end] = getSeeingStrips();
    Pointer counts = e.variable(e.index(0));
    e.loop(first, end, width, [&](Expr query) {
      addStrip(query, countSeen(query), keyPairs, counts);
    });
    e.when(counts.load() > 0, [&] {
      addKeyGradient(probabilities, gradPairs, backward.getDv(),
                     loadScalar(backward.getPScale()), op.gradInv);
      addKeyGradient(slopes, queryPairs, backward.getDk(), slopeScale, op.qInv);
    });
  });
  Expr first = head * e.getSize('T') + firstQuery;
  Expr unscale = invert(slopeScale).splat(lanes),
       factor = loadScalar(op.kInv).splat(lanes);
  forEachOutput(
      queryGrads, keySize, [&](Expr query, Expr col, Expr sums, Span span) {
        (e.getOutput(backward.getDq()) + (first + query) * keySize + col)
            .store(sums * unscale * factor, span);
      });
}

void BackwardEmitter::emit() {
  slopeScale = findSlopeScale();
  for (Value output : {backward.getDk(), backward.getDv()}) {
    Expr count = e.getSize('S') * typeOf(output).getDimSize(2);
    (e.getOutput(output) + entry * count).clear(count);
  }
  auto findFirstHead = [&](Expr index) {
    return ceilDiv(index * e.getSize('H'), e.getSize('N'));
  };
  e.loop(findFirstHead(entry), findFirstHead(entry + 1), 1, [&](Expr index) {
    e.loop(0, e.getSize('T'), block, [&](Expr first) {
      enterBlock(index, first);
      addBlock();
    });
  });
  for (ScaleOp scale : e.signature.speculative)
    e.when(e.isSecondRun() == 0, [&] {
      e.getOutput(scale.getAmax()).raiseAtomically(reduceMax(amax.load()));
    });
}

Expr emitAttentionGrad(AttentionGradOp op, Emitter &begin, Emitter &task) {
  BackwardEmitter(task, op).emit();
  for (ScaleOp scale : begin.signature.speculative)
    begin.getOutput(scale.getAmax())
        .clear(select(begin.isSecondRun(), 0, begin.index(1)));
  return begin.getSize('N');
}

} // namespace mlir::fp8::cpu
