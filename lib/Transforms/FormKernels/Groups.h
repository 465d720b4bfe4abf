// The kernels of one block while they grow, and what each of them knows.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPS_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPS_H

#include "Body.h"
#include <deque>

namespace mlir::fp8 {

/// A place in a block: the index of one of its original ops, and then the order
/// among the kernels that stand before that op.
using Position = std::pair<size_t, size_t>;

struct Group {
  Group(Location loc, Domain domain, Position position)
      : domain(std::move(domain)), position(position), body(loc), loc(loc) {}

  Domain domain;
  Position position;
  Body body;
  Location loc;
  bool isProduct = false;
  bool reducesRows = false;
  /// The number of matrices that it reads, apart from a product's codes.
  unsigned numMatrices = 0;
  /// The FP8 ops that it replaces.
  SmallVector<Operation *> ops;
  /// Its own amaxes that may overrule a stored scale, and make it run again.
  SmallVector<Value, 1> awaited;
  /// The host's values that it is the first to compute.
  SmallVector<Term> terms;
  /// Sums of columns that it replaces, each with its partial sums.
  SmallVector<std::pair<Value, Value>> sums;
  /// Small host ops that it needs, which move up to it.
  SmallVector<Operation *> hoisted;
};

/// Keeps groups in an order that has no cycle: each stands after all its
/// inputs.
class Groups {
public:
  explicit Groups(Graph &graph);

  /// A new group that stands before the op at `index`.
  Group &open(Location loc, Domain domain, size_t index);
  /// Makes `op` a part of `group`.
  void own(Group &group, Operation *op);

  /// Where `op`, or the op of the block that holds it, will run.
  Position getPosition(Operation *op) const;
  /// The first index at which a new group could use `value`.
  size_t getFirstIndex(Value value) const;
  bool areUsersAfter(Value value, const Group &group) const;
  /// Whether `group` can take `value` as an input, once the ops that this adds
  /// to `moves` have moved up.
  bool isReady(Value value, const Group &group,
               llvm::SetVector<Operation *> &moves) const;
  void hoist(ArrayRef<Operation *> moves, Group &group);

  Graph &graph;
  /// The block as it was.
  std::vector<Operation *> ops;
  std::deque<Group> all;
  DenseMap<Operation *, Group *> owners;
  /// The group that would yield a value.
  DenseMap<Value, Group *> makers;
  /// Values that kernels take from memory.
  DenseSet<Value> stored;
  /// The groups that read or compute a matrix.
  DenseMap<Value, SmallVector<Group *, 2>> holders;

private:
  bool canMove(Operation *op, const Group &group,
               llvm::SetVector<Operation *> &moves, int depth) const;

  DenseMap<Operation *, Position> positions;
};

/// Replaces each group by an fp8.kernel, and erases what is then unused.
void outline(Groups &groups);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_GROUPS_H
