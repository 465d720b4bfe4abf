// Finds where a product's epilogue can end.

#include "Grouper.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr size_t kMaxOps = 64;

/// Whether each element of the result of `op` needs just the same element of
/// the `members` that it uses.
static bool isElementwise(Graph &graph, Operation *op,
                          const DenseMap<Value, size_t> &members) {
  if (op->getBlock() != &graph.block || op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  if (graph.getRoot(result) != result)
    return members.contains(graph.getReshaped(result));
  const Node &node = graph.getNode(result);
  return node.map && llvm::all_of(node.map->inputs, [&](auto &input) {
           return !members.contains(input.value) ||
                  (typeOf(input.value).getShape() ==
                       typeOf(result).getShape() &&
                   llvm::is_sorted(input.axes));
         });
}

SmallVector<Value> fp8::findFunnels(Groups &groups, Value result) {
  SmallVector<Value> funnels{result};
  // For each value of the epilogue, its uses by ops that are not yet in it.
  DenseMap<Value, size_t> pending;
  size_t total = 0;
  std::multimap<Position, Operation *> users;
  auto add = [&](Value value) {
    total += pending[value] = value.getNumUses();
    for (Operation *user : value.getUsers())
      users.emplace(groups.getPosition(user), user);
  };

  add(result);
  while (!users.empty() && pending.size() < kMaxOps) {
    Operation *op = users.extract(users.begin()).mapped();
    if (op->getNumResults() == 1 && pending.contains(op->getResult(0)))
      continue;
    if (!isElementwise(groups.graph, op, pending))
      break;
    for (Value operand : op->getOperands())
      total -= pending.contains(operand);
    Value next = op->getResult(0);
    if (total == 0 && groups.graph.getRoot(next) == next)
      funnels.push_back(next);
    add(next);
  }
  return funnels;
}
