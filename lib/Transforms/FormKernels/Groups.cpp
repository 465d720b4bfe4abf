#include "Groups.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr size_t kAfterKernels = std::numeric_limits<size_t>::max();

Groups::Groups(Graph &graph) : graph(graph) {
  for (Operation &op : graph.block) {
    positions[&op] = {ops.size(), kAfterKernels};
    ops.push_back(&op);
  }
}

Group &Groups::open(Location loc, Domain domain, size_t index) {
  return all.emplace_back(loc, std::move(domain), Position{index, all.size()});
}

void Groups::own(Group &group, Operation *op) {
  owners[op] = &group;
  positions[op] = group.position;
}

Position Groups::getPosition(Operation *op) const {
  // A user in another block of the region runs after this whole block.
  Operation *ancestor = graph.block.findAncestorOpInBlock(*op);
  return ancestor ? positions.at(ancestor)
                  : Position{ops.size(), kAfterKernels};
}

size_t Groups::getFirstIndex(Value value) const {
  if (Group *maker = makers.lookup(value))
    return maker->position.first;
  auto found = positions.find(value.getDefiningOp());
  if (found == positions.end())
    return 0;
  return found->second.first + (found->second.second == kAfterKernels);
}

bool Groups::areUsersAfter(Value value, const Group &group) const {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    return getPosition(user) > group.position;
  });
}

/// Only the few ops that fetch a scale or a bias move. Moving more would
/// reorder the model.
bool Groups::canMove(Operation *op, const Group &group,
                     llvm::SetVector<Operation *> &moves, int depth) const {
  auto found = positions.find(op);
  if (found == positions.end() || moves.contains(op))
    return true;
  if (owners.contains(op))
    return found->second < group.position;
  if (found->second <= group.position)
    return true;
  const Host &host = graph.host;
  if (depth == 0 || moves.size() > 64 || op->getNumResults() != 1 ||
      isa_and_present<FP8Dialect>(op->getDialect()) ||
      (op->getNumOperands() > 0 && graph.isInMemory(op->getResult(0))) ||
      host.hasEffects(op))
    return false;
  auto isMovable = [&](Value input) {
    return canMove(input.getDefiningOp(), group, moves, depth - 1);
  };
  if (!llvm::all_of(op->getOperands(), isMovable) ||
      !llvm::all_of(host.getInputs(op), isMovable))
    return false;
  moves.insert(op);
  return true;
}

bool Groups::isReady(Value value, const Group &group,
                     llvm::SetVector<Operation *> &moves) const {
  if (Group *maker = makers.lookup(value))
    return maker->position < group.position;
  return canMove(value.getDefiningOp(), group, moves, /*depth=*/12);
}

void Groups::hoist(ArrayRef<Operation *> moves, Group &group) {
  for (Operation *op : moves) {
    positions[op] = group.position;
    group.hoisted.push_back(op);
  }
}
