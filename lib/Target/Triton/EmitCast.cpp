// A cast: each program reads one tile of the wide matrices and writes all that
// depends on it. With row reductions, it first sweeps its rows once for each
// depth of those, and keeps nothing from a sweep but its results.

#include "Evaluator.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {

class CastEmitter {
public:
  explicit CastEmitter(Writer &writer)
      : writer(writer), signature(writer.signature), plan(writer.plan),
        rows(getRowSize(signature)), cols(getColumnSize(signature)) {}

  void emit() {
    SmallVector<Value> outputs = getOutputs(signature);
    Evaluator evaluator(writer);
    if (plan.strip)
      emitStrips(evaluator, outputs);
    else
      reduceRows(evaluator, plan.step);
    finish(evaluator, outputs, plan.step);
  }

private:
  /// Goes across `stretch`, adding to `folded` and writing `outputs`.
  void sweep(Evaluator &evaluator, Stretch stretch, int64_t step,
             ArrayRef<Operation *> folded, ArrayRef<Value> outputs) {
    SmallVector<Value> roots(outputs);
    SmallVector<Evaluator::Fold> folds;
    for (Operation *op : folded) {
      roots.push_back(op->getOperand(0));
      folds.push_back(evaluator.startFold(op, step));
    }
    if (roots.empty())
      return;
    evaluator.prepareColumns(roots);
    writer.loop(cols, step, stretch, [&] {
      Evaluator inner = evaluator;
      inner.read(roots);
      for (const Evaluator::Fold &fold : folds)
        inner.addToFold(fold);
      inner.write(outputs);
    });
    for (const Evaluator::Fold &fold : folds)
      evaluator.finishFold(fold);
  }

  /// Each sweep turns back, and so starts on what the cache still holds.
  void reduceRows(Evaluator &evaluator, int64_t step) {
    for (auto [index, each] : llvm::enumerate(signature.sweeps)) {
      bool isBackwards = (signature.sweeps.size() - index) % 2 == 0;
      sweep(evaluator, isBackwards ? Stretch::AxisBackwards : Stretch::Axis,
            step, llvm::filter_to_vector(each.ops, isRowReduction), {});
    }
  }

  /// Computes the values of blocks that are wider than a step.
  void reduceBlocks(Evaluator &evaluator, ArrayRef<Value> outputs,
                    int64_t step) {
    SmallVector<Value> wide = getWideSources(signature, outputs, step);
    SmallVector<Operation *> folded;
    for (Value value : wide)
      if (auto amax = value.getDefiningOp<AmaxOp>())
        folded.push_back(amax);
    sweep(evaluator, Stretch::Tile, step, folded, {});
    for (Value value : wide)
      evaluator.get(value);
  }

  void finish(Evaluator &evaluator, ArrayRef<Value> outputs, int64_t step) {
    if (step == writer.getLength(cols))
      return evaluator.write(outputs);
    reduceBlocks(evaluator, outputs, step);
    SmallVector<Value> along, after;
    SmallVector<Operation *> folded;
    for (Value output : outputs) {
      bool varies =
          variesAlong(signature, output, cols) && !evaluator.has(output);
      (varies ? along : after).push_back(output);
      if (!varies && output.getDefiningOp<AmaxOp>() && !evaluator.has(output))
        folded.push_back(output.getDefiningOp());
    }
    sweep(evaluator, Stretch::Tile, step, folded, along);
    evaluator.write(after);
  }

  /// Writes the outputs that need no tall tile, and leaves the others, with the
  /// row reductions that `evaluator` needs for them.
  void emitStrips(Evaluator &evaluator, SmallVector<Value> &outputs) {
    auto isFlat = [&](Value v) { return !getFootprint(signature, v).isTall; };
    SmallVector<Value> flat = llvm::filter_to_vector(outputs, isFlat);
    llvm::erase_if(outputs, isFlat);

    // Each reduction has a table, with a row for each strip.
    int64_t height = plan.tile[rows], count = height / plan.strip;
    SmallVector<std::pair<Value, std::string>> tables;
    for (Value value : getSources(outputs))
      if (isRowReduction(value.getDefiningOp()))
        tables.emplace_back(
            value, writer.let("table", subst("tl.zeros(({0}, {1}), tl.float32)",
                                             count, plan.strip)));
    writer.loop(rows, plan.strip, Stretch::Tile, [&] {
      Evaluator inner(writer);
      reduceRows(inner, plan.stripStep);
      finish(inner, flat, plan.stripStep);
      for (auto &[value, table] : tables)
        writer.line(subst("{0} = tl.where(tl.arange(0, {1})[:, None] == {2} % "
                          "{1}, tl.trans({3}), {0})",
                          table, count, writer.getTile(rows),
                          inner.get(value).text));
    });
    for (auto &[value, table] : tables)
      evaluator.define(
          value, {writer.let("reduced",
                             subst("tl.reshape({0}, ({1}, 1))", table, height)),
                  writer.builder.getF32Type()});
  }

  Writer &writer;
  const KernelSignature &signature;
  const Plan &plan;
  unsigned rows, cols;
};

} // namespace

void triton::emitCast(Writer &writer) {
  writer.distribute(writer.signature.domain.size(), 1,
                    [&] { CastEmitter(writer).emit(); });
}
