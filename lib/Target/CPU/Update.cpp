// The update of delayed scales: a task takes a run of slots.

#include "Kernels.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fp8::cpu {

/// Enough history entries to be worth another thread.
static Expr getSlotsPerTask(Emitter &e) {
  return ceilDiv(e.index(1 << 16), max(e.getSize('L'), 1));
}

static Expr emitPeak(Emitter &e, Pointer history) {
  Pointer peak = e.variable(e.zeros(e.i32, e.isa.lanes));
  e.loopVectors(e.getSize('L'), e.isa.lanes, [&](Expr i, Span span) {
    Expr sizes = e.wrap(buildMagnitude(e, (history + i).load(span)));
    peak.store(max(peak.load(), sizes));
  });
  return reduceMax(peak.load());
}

static void emitHistory(Emitter &e, UpdateScaleOp op, Expr start, Expr latest) {
  Pointer history = e.getInput(op.getHistory()) + start;
  auto emitEntries = [&](Expr i, Span span, Expr indices, Expr next) {
    Value entries =
        buildHistoryEntry(e, op.getUpdate(), indices, (history + i).load(span),
                          next, latest.splat(span.lanes));
    if (Pointer output = e.getOutput(op.getNewHistory()))
      (output + start + i).store(e.wrap(entries), span);
  };
  int64_t lanes = e.isa.lanes;
  Expr steps = e.wrap(arith::ConstantOp::create(
      e, e.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(lanes)))));
  Expr last = e.getSize('L') - 1;
  e.loopVectors(last, lanes, [&](Expr i, Span span) {
    emitEntries(i, span, i.to(e.i32).splat(lanes) + steps,
                (history + i + 1).load(span));
  });
  emitEntries(last, {}, last.to(e.i32), latest);
}

static void emitSlot(Emitter &e, UpdateScaleOp op, Expr slot) {
  auto read = [&](Value input) { return (e.getInput(input) + slot).load(); };
  auto write = [&](Value result, Value value) {
    if (Pointer output = e.getOutput(result))
      (output + slot).store(e.wrap(value));
  };
  Expr start = slot * e.getSize('L');
  Pointer history = e.getInput(op.getHistory()) + start;
  SlotState state{read(op.getScale()), read(op.getSteps()), history.load()};
  Expr peak = emitPeak(e, history);
  Expr amax = read(op.getAmax()), target = read(op.getTarget());
  state = buildUpdate(e, op.getUpdate(), state, peak, amax, target);
  write(op.getNewScale(), state.scale);
  write(op.getNewSteps(), state.steps);
  emitHistory(e, op, start, e.wrap(state.latest));
}

Expr emitUpdate(UpdateScaleOp op, Emitter &begin, Emitter &task) {
  Expr count = getSlotsPerTask(task);
  Expr first = task.getTask() * count;
  task.loop(first, min(first + count, task.getSize('S')), 1,
            [&](Expr slot) { emitSlot(task, op, slot); });
  return ceilDiv(begin.getSize('S'), getSlotsPerTask(begin));
}

} // namespace mlir::fp8::cpu
