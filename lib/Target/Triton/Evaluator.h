// Writes the ops of a cast or an epilogue for the writer's current tile.
//
// Every value is a matrix with one entry for each of its blocks in the tile, or
// a scalar if a single block covers the whole matrix.

#ifndef FP8_TARGET_TRITON_EVALUATOR_H
#define FP8_TARGET_TRITON_EVALUATOR_H

#include "Writer.h"

namespace mlir::fp8::triton {

/// Writes each op when its result is first needed. A copy serves a narrower
/// tile, and starts with what the original knows.
class Evaluator {
public:
  explicit Evaluator(Writer &writer)
      : writer(writer), signature(writer.signature),
        f32(writer.builder.getF32Type()) {}

  bool has(Value value) const { return terms.contains(value); }
  void define(Value value, Term term) { terms[value] = std::move(term); }
  Term get(Value value);

  /// Computes what `roots` need that is the same for all columns.
  void prepareColumns(ArrayRef<Value> roots);
  /// Loads the arguments that `roots` need. No load can pass a store, so all
  /// come first.
  void read(ArrayRef<Value> roots);
  void write(ArrayRef<Value> outputs);

  /// An amax or a reduce of rows or wide blocks, `step` columns at a time.
  /// Threads keep their own partial results, and exchange them only at the end.
  struct Fold {
    Operation *op;
    std::string partials;
    /// How many columns a partial result takes from each step.
    int64_t run, step;
  };
  Fold startFold(Operation *op, int64_t step);
  void addToFold(const Fold &fold);
  void finishFold(const Fold &fold);

private:
  /// How blocks divide a tile: `rows` by `cols` of them, each `height` by
  /// `width`.
  struct Division {
    int64_t rows, height, cols, width;
    bool isScalar;
  };
  Division divide(Value value) const;

  void compute(Operation *op);
  void compute(ScaleOp op);
  void compute(QuantizeOp op);
  void compute(TransposeOp op);
  void compute(PadOp op);
  void compute(BroadcastOp op);
  Term getWide(Value matrix);
  Term spread(Value scales);
  std::string getReducible(Operation *op);
  void reduce(Operation *op, std::string elements, Division division);
  void store(Value output);
  bool mayOverwriteUnread(Value output) const;

  Writer &writer;
  const KernelSignature &signature;
  Type f32;
  DenseMap<Value, Term> terms, widened;
};

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_EVALUATOR_H
