// Which values are made of arguments and constants alone, and so may be
// weights.

#ifndef FP8_LIB_ANALYSIS_SOURCES_H
#define FP8_LIB_ANALYSIS_SOURCES_H

#include "Names.h"
#include "fp8/Analysis/Origin.h"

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
  SmallVector<int64_t, 1> fixed = {};
  SmallVector<Slice, 1> slices = {};
};

class Sources {
public:
  /// Reads the option `weights`.
  static llvm::Expected<Sources> find(func::FuncOp entry, const Host &host,
                                      const Options &options);

  Source get(const Origin &origin) const;
  /// What is known of a leaf beyond the graph's structure.
  ArgumentName::Hint getHint(Value leaf) const {
    return hints.lookup_or(leaf, ArgumentName::Hint::None);
  }
  /// Whether the user listed the weights, so that hints are facts.
  bool isListed() const { return listed; }
  /// Whether it multiplies two weights, as the factors of a low-rank update
  /// are.
  bool isWeightProduct(const Source &lhs, const Source &rhs) const;

private:
  explicit Sources(const Host &host) : host(host) {}
  Source getValue(Value value, Operation *user) const {
    return get(Origin::trace(host, value, user));
  }
  Source compute(Operation *op) const;
  void visit(Block &block);

  const Host &host;
  /// For roots. Any other root is an activation.
  DenseMap<Value, Source> roots;
  DenseMap<Value, ArgumentName::Hint> hints;
  bool listed = false;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_SOURCES_H
