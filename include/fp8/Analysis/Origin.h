// Follows a value back through everything that only moves its elements.

#ifndef FP8_ANALYSIS_ORIGIN_H
#define FP8_ANALYSIS_ORIGIN_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// One link of a path.
struct Step {
  enum class Kind {
    View,
    /// Into or past a loop that leaves the value as it is.
    Invariant,
    /// Out of a loop, as entry `view.index` of the first axis of its result.
    Stack,
  };

  bool is(View::Kind other) const {
    return kind == Kind::View && view.kind == other;
  }

  Kind kind;
  /// Its source is the step's input.
  View view;
  Value result;
};

/// The steps that lead to `value`, from as far back as they reach.
SmallVector<Step> findPath(const Host &host, Value value, Operation *user);

/// A factor of an axis of a root: its index there is `i / stride % size`.
struct Piece {
  int64_t axis, stride, size;
};
/// Outermost first. An axis of size 1 has none.
using Pieces = SmallVector<Piece, 2>;

/// Sets `axes` to the pieces that each axis of `shape` has of `flat`. A piece
/// of a dynamic size stays an axis of its own. False if they do not fit.
bool regroup(Pieces flat, ArrayRef<int64_t> shape,
             SmallVectorImpl<Pieces> &axes);

/// One of `count` entries. `index` is null where it is unknown.
struct Slice {
  int64_t count;
  Value index;
  /// The elements of one entry.
  int64_t size = 0;
};

inline int64_t countSlices(ArrayRef<Slice> slices) {
  return llvm::product_of(
      llvm::map_range(slices, [](Slice slice) { return slice.count; }));
}

/// How a value is laid out in the root of a path.
struct Origin {
  /// Nothing if the path mixes axes so that pieces cannot describe it.
  static std::optional<Origin> replay(const Host &host, ArrayRef<Step> path,
                                      Value value);
  /// The origin at the start of the longest path that can be described.
  static Origin trace(const Host &host, Value value, Operation *user = nullptr);

  /// The pieces of those axes of the value, in order.
  Pieces getPieces(ArrayRef<int64_t> which) const;
  /// Replaces each index of the loop that stacked the value by the index that
  /// it was read back at.
  void reindex(const Host &host, MutableArrayRef<Slice> others) const;

  Value root;
  /// For each axis of the value.
  SmallVector<Pieces, 4> axes;
  /// What was indexed away, in order, and the pieces that it had.
  SmallVector<Slice, 1> slices;
  Pieces slicedPieces;
  /// Up to the first index, no step has reordered the elements.
  bool isInOrder = true;
  /// The written and the read index of each stack on the path.
  SmallVector<std::pair<Value, Value>, 1> stacks;
};

/// The same for any order and any split of the same part of a root.
llvm::hash_code hashPieces(Pieces pieces);

/// Which of the values that a loop carries its result or block argument is;
/// nothing for its counter.
std::optional<unsigned> getCarryNumber(Value value);

/// Whether `value` may be used by `op`, judging by its block alone.
bool isInScope(Value value, Operation *op);

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_ORIGIN_H
