// Builds the body of one kernel.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_BODY_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_BODY_H

#include "Graph.h"
#include <map>

namespace mlir::fp8 {

class Body {
public:
  explicit Body(Location loc) : b(loc, loc.getContext()) {
    b.setInsertionPointToEnd(block.get());
  }

  bool has(Term term) const { return terms.contains(term); }
  /// Whether it makes `term` in its full layout, and does not just read it.
  bool computes(Term term) const;

  void addInput(Term term, const Domain &domain);
  /// The body must have the `operands` of `term` already.
  void addStep(Term term, const Node &node, ArrayRef<Term> operands);
  /// Copies an FP8 op. An amax or a quantize reads `matrix`, and a dot makes
  /// it.
  void addOp(Operation *op, Term matrix = {});
  /// The sums of each `rows` entries of the columns of `matrix`.
  Value addColumnSums(Term matrix, int64_t rows);

  /// The copy of a result of an op that was added.
  Value getResult(Value original) const { return results.at(original); }
  /// `term` in its own element type and layout.
  Value getStored(Term term);

  /// Yields `outputs`, and drops the ops and inputs that they do not need.
  void finish(ValueRange outputs);

  std::unique_ptr<Block> block = std::make_unique<Block>();
  /// The host's value for each argument, in any shape.
  SmallVector<Value> inputs;

private:
  Value addArgument(Value host, Type type);
  /// Builds an op, unless the body has an equal one.
  Value make(StringRef name, ValueRange operands, Type type,
             ArrayRef<NamedAttribute> attributes = {});
  Value convert(Value x, Type element);
  Value broadcast(Value x, ArrayRef<int64_t> shape);
  Value reduce(ReduceKind kind, Term matrix, BlockShape block);
  Value lift(Operation &scalar, SmallVector<Value> operands);

  ImplicitLocOpBuilder b;
  /// As f32 or i1, and with size 1 wherever it is the same along an axis.
  DenseMap<Term, Value> terms;
  /// The copies of results, and the one argument for the groups.
  DenseMap<Value, Value> results;
  std::map<SmallVector<const void *, 6>, Value> made;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_BODY_H
