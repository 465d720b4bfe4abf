// Attention's forward pass. A task takes a block of one head's queries through
// all the keys that they see.

#include "Heads.h"
#include "Kernels.h"
#include "Vectors.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

namespace {
class ForwardEmitter : Heads {
public:
  ForwardEmitter(Emitter &e, AttentionOp forward)
      : Heads(e, int64_t(forward.getTile())), forward(forward),
        values(allocateValues(llvm::alignTo(valueSize, width), tile)),
        probabilities(allocateWords(tile / packing.perLane, width)),
        outputs(allocateStrips(valueSize)), maxima(e.allocate(e.f32, block)),
        sums(e.allocate(e.f32, block)), decays(e.allocate(e.f32, width)) {}

  void emit();

private:
  void start();
  void addTile(Expr entry);
  Expr findMaximum(Expr start, int64_t col, Expr count);
  void weigh(Expr query, Expr count);
  void finish();

  AttentionOp forward;
  const Words values, probabilities, outputs;
  /// For each query of the block; and for those of a strip, what a new maximum
  /// leaves of their earlier sums.
  const Pointer maxima, sums, decays;
};
} // namespace

void ForwardEmitter::start() {
  Words rows = allocateValues(block, keySize);
  Expr count = roundUp(numQueries, width);
  decodeRows(op.q, head, firstQuery, numQueries, rows, count);
  transposeQueries(rows, keySize, queries);
  outputs.data.clear(count * int64_t(llvm::alignTo(valueSize, width)));
  sums.clear(count);
  e.loop(0, count, lanes, [&](Expr i) {
    (maxima + i).store(e.real(std::numeric_limits<float>::lowest(), lanes));
  });
}

/// A NaN is passed over here, and shows in the sum.
Expr ForwardEmitter::findMaximum(Expr start, int64_t col, Expr count) {
  auto larger = [](Expr a, Expr b) { return select(isBelow(a, b), b, a); };
  SmallVector<Pointer> partial;
  while (partial.size() < 4)
    partial.push_back(e.variable(start));
  e.loop(0, count, 4, [&](Expr row) {
    for (auto [i, own] : llvm::enumerate(partial))
      own.store(
          larger(own.load(), (scores.at(row + int64_t(i)) + col).load(lanes)));
  });
  return larger(larger(partial[0].load(), partial[1].load()),
                larger(partial[2].load(), partial[3].load()));
}

void ForwardEmitter::weigh(Expr query, Expr count) {
  Expr scale = e.real(forward.getPScale().convertToFloat(), lanes);
  for (int64_t col : {int64_t(0), lanes}) {
    Expr before = (maxima + query + col).load(lanes),
         largest = findMaximum(before, col, count),
         decay = exponentiate(before - largest);
    (maxima + query + col).store(largest);
    (decays + col).store(decay);
    Pointer sum = e.variable(e.zeros(e.f32, lanes));
    e.loop(0, count, 4, [&](Expr row) {
      SmallVector<Expr> exact, rounded;
      for (int64_t i = 0; i < 4; ++i) {
        exact.push_back(
            exponentiate((scores.at(row + i) + col).load(lanes) - largest));
        rounded.push_back(
            e.wrap(buildRound(e, exact.back() * scale, forward.getPType())));
      }
      sum.store(sum.load() + (exact[0] + exact[1] + (exact[2] + exact[3])));
      for (int64_t i = 0; i < 4; i += packing.perLane)
        (probabilities.at((row + i) / packing.perLane) + col)
            .store(join(ArrayRef(rounded).drop_front(i)));
    });
    Pointer total = sums + query + col;
    total.store(mulAdd(total.load(lanes), decay, sum.load()));
  }
}

void ForwardEmitter::addTile(Expr entry) {
  int64_t rows = llvm::alignTo(valueSize, height);
  Expr pitch = e.getSize('W');
  decodeRows(op.k, entry, firstKey, numKeys, keys, roundUp(numKeys, height));
  decode(op.v, entry * valueSize * pitch + firstKey, pitch, e.index(valueSize),
         min(numKeys, pitch - firstKey), values, rows, tile);
  auto [first, end] = getSeeingStrips();
  e.loop(first, end, width, [&](Expr query) {
    Expr count = countSeen(query);
    score(query, count, maxima, [&] {
      weigh(query, count);
      // A long sum of small terms would stall if they were added one by one.
      Words strip = getStrip(outputs, query, valueSize);
      multiply(values, 1, probabilities, rows, count / packing.perLane, nullptr,
               [&](Expr row, Expr col, Expr mixed) {
                 Pointer total = strip.at(row) + col;
                 total.store(mulAdd(total.load(lanes),
                                    (decays + col).load(lanes), mixed));
               });
    });
  });
}

void ForwardEmitter::finish() {
  Expr first = head * e.getSize('T') + firstQuery;
  copyRow(maxima, e.getOutput(forward.getMax()) + first, numQueries);
  copyRow(sums, e.getOutput(forward.getSum()) + first, numQueries);
  Pointer factors = e.allocate(e.f32, block);
  e.loop(0, numQueries, lanes, [&](Expr i) {
    Expr sum = (sums + i).load(lanes);
    Expr inverse = e.wrap(arith::DivFOp::create(
        e, e.real(1 / forward.getPScale().convertToFloat(), lanes), sum));
    (factors + i).store(select(sum.as(e.i32) == 0, 0, inverse));
  });
  Type type = getElementTypeOrSelf(forward.getOutput());
  Expr inverse = loadScalar(op.vInv).splat(lanes);
  forEachOutput(
      outputs, valueSize, [&](Expr query, Expr col, Expr mixed, Span span) {
        mixed = mixed * (factors + query).load().splat(lanes) * inverse;
        (e.getOutput(forward.getOutput()) + (first + query) * valueSize + col)
            .store(type.isF32() ? mixed : narrow(round(mixed, type), type),
                   span);
      });
}

void ForwardEmitter::emit() {
  // Under a causal mask the last blocks take longest, so they start first.
  Expr blocks = ceilDiv(e.getSize('T'), block), task = e.getTask();
  enterBlock(task / blocks, (blocks - 1 - task % blocks) * block);
  Expr entry = head * e.getSize('N') / e.getSize('H');
  start();
  forEachTile([&] { addTile(entry); });
  finish();
}

Expr emitAttention(AttentionOp op, Emitter &begin, Emitter &task) {
  ForwardEmitter(task, op).emit();
  return begin.getSize('H') *
         ceilDiv(begin.getSize('T'), getQueryBlock(begin.signature));
}

} // namespace mlir::fp8::cpu
