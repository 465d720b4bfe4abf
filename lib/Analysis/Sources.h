// Which values are made of arguments, globals and constants alone, and so may
// be weights.

#ifndef FP8_LIB_ANALYSIS_SOURCES_H
#define FP8_LIB_ANALYSIS_SOURCES_H

#include "Names.h"
#include "fp8/Analysis/Origin.h"
#include "fp8/Support/Glob.h"

namespace mlir::fp8 {

struct Source {
  /// A mix has the last kind among its parts.
  enum class Kind { Constant, Parameter, Activation };

  Kind kind = Kind::Constant;
  /// The largest float argument or constant that a parameter is made of.
  Value leaf = {};
  /// The value is a view of the leaf, or of one of its entries.
  bool isPlain = false;
  /// The entries taken from the leaf, by constants and by variables.
  Axes fixed = {};
  SmallVector<Slice, 1> slices = {};
  /// Where the first element of the first slice is in the leaf, if known.
  std::optional<int64_t> offset = 0;
  /// The elements of the smallest entry that was taken; 0 if none was.
  int64_t entrySize = 0;
  /// Of a constant: the tensor of equal elements that it is a view of.
  Value splat = {};
  /// Of an activation: the leaf that it is, apart from what data does to it,
  /// such as choosing its entries.
  Value shaped = {};
};

class Sources {
public:
  Sources(func::FuncOp entry, const Host &host, Globs &weights);

  Source get(const Origin &origin) const;
  /// The same for an operand of a product. Only there may a splat be a weight:
  /// elsewhere it is a factor, a mask or the start of a sum.
  Source getOperand(const Origin &origin) const;
  /// What is known of a leaf beyond the graph's structure.
  ArgumentName::Hint getHint(Value leaf) const {
    return hints.lookup_or(leaf, ArgumentName::Hint::None);
  }
  /// Whether the graph returns the leaf with something added, as it does a
  /// trained weight, but also the input of a residual network.
  bool isUpdated(Value leaf) const;
  /// Whether it multiplies two weights, as the factors of a low-rank update
  /// are.
  bool isWeightProduct(Operation *op) const {
    return weightProducts.contains(op);
  }

private:
  Source getValue(Value value, Operation *user) const {
    return get(Origin::trace(host, value, user));
  }
  bool isLowRankUpdate(const Contraction &dot) const;
  bool multipliesWeights(const Contraction &dot, ArrayRef<Source> parts) const;
  void addLeaf(Value leaf, StringRef number, Globs &weights);
  Value findShaped(Operation *op, ArrayRef<Source> parts) const;
  Source compute(Operation *op);
  void visitCallee(func::CallOp call);
  void visit(Block &block);

  const Host &host;
  /// For roots. Any other root is an activation.
  DenseMap<Value, Source> roots;
  DenseMap<Value, ArgumentName::Hint> hints;
  DenseSet<Operation *> weightProducts, callees;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_SOURCES_H
