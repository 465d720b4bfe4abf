// The host's ops around one block's kernels, as arithmetic that kernels can do.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_GRAPH_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_GRAPH_H

#include "Domain.h"

namespace mlir::fp8 {

class Partition;

/// How a kernel computes a value. It cannot if both parts are absent.
struct Node {
  /// Its formula holds a kernel's ops, and takes and gives f32s and i1s. An f32
  /// that stands for a narrower type has been rounded to it.
  std::optional<Pointwise> map;
  std::optional<Reduction> reduction;
  /// It is worth a trip through memory not to compute it twice.
  bool isCostly = false;
};

class Graph {
public:
  Graph(Block &block, const Host &host, Partition &partition)
      : block(block), host(host), partition(partition) {}

  /// Whether no kernel may take over `op`.
  bool isLeftOut(Operation *op) const;
  const Node &getNode(Value value);
  /// The value that has the same elements in another shape; null if none does.
  Value getReshaped(Value value) const;
  /// `value` before any reshapes.
  Value getRoot(Value value) const;
  /// The terms that `term` is computed from, at their roots.
  std::optional<SmallVector<Term, 3>> getOperands(Term term,
                                                  const Domain &domain);

  /// Whether the host writes `value` to memory anyway. It would compute a slice
  /// or a gather inside each of its own users instead.
  bool isInMemory(Value value) const;
  /// Whether one of the host's ops needs `value` in memory.
  bool needsMemory(Value value) const;

  Block &block;
  const Host &host;
  Partition &partition;

private:
  Node read(Value value) const;
  bool usesMemory(Operation *op) const;

  DenseMap<Value, std::unique_ptr<Node>> nodes;
};

/// The bytes that one element of a tensor takes.
int64_t getWidth(Value tensor);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_GRAPH_H
