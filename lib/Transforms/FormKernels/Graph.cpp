#include "Graph.h"
#include "Partition.h"
#include "Widen.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

int64_t fp8::getWidth(Value tensor) {
  return llvm::divideCeilSigned(
      int64_t(typeOf(tensor).getElementTypeBitWidth()), 8);
}

bool Graph::isLeftOut(Operation *op) const { return partition.isLeftOut(op); }

Node Graph::read(Value value) const {
  Node node;
  if (isLeftOut(value.getDefiningOp()) ||
      !isa<RankedTensorType>(value.getType()) ||
      !isKernelElement(getElementTypeOrSelf(value)))
    return node;
  node.map = readForKernel(host, value);
  if (value.getParentBlock() != &block) {
    // A loop must not repeat work from outside, but a broadcast is none.
    if (node.map && !node.map->inputs.empty() &&
        !node.map->formula->getBlock().empty())
      node.map.reset();
    return node;
  }
  if (!node.map)
    node.reduction = host.getReduction(value);
  if (node.reduction &&
      !isKernelElement(getElementTypeOrSelf(node.reduction->source)))
    node.reduction.reset();
  node.isCostly =
      !node.map ||
      llvm::any_of(node.map->formula->getBlock(), [](Operation &op) {
        return op.getName().getDialectNamespace() == "math";
      });
  return node;
}

const Node &Graph::getNode(Value value) {
  std::unique_ptr<Node> &node = nodes[value];
  if (!node)
    node = std::make_unique<Node>(read(value));
  return *node;
}

Value Graph::getReshaped(Value value) const {
  if (Value source = host.getReshaped(value))
    return source;
  if (Value source = partition.getUnconstrained(value))
    return source;
  // The derivative of a broadcast that added axes of size 1 sums over them.
  std::optional<Reduction> sum = host.getReduction(value);
  bool addsNothing =
      sum &&
      typeOf(sum->source).getElementType() == getElementTypeOrSelf(value) &&
      llvm::all_of(sum->axes, [&](int64_t axis) {
        return typeOf(sum->source).getDimSize(axis) == 1;
      });
  return addsNothing ? sum->source : nullptr;
}

Value Graph::getRoot(Value value) const {
  while (Value source = getReshaped(value)) {
    if (typeOf(source).hasStaticShape() != typeOf(value).hasStaticShape())
      break;
    value = source;
  }
  return value;
}

std::optional<SmallVector<Term, 3>> Graph::getOperands(Term term,
                                                       const Domain &domain) {
  const Node &node = getNode(term.first);
  SmallVector<Term, 3> operands;
  if (node.reduction && domain.isRowReduction(*node.reduction, term))
    return {{domain.whole(getRoot(node.reduction->source))}};
  if (!node.map)
    return std::nullopt;
  for (const Pointwise::Input &input : node.map->inputs) {
    std::optional<Term> operand = Domain::place(input, term);
    if (!operand)
      return std::nullopt;
    operands.emplace_back(getRoot(operand->first), operand->second);
  }
  return operands;
}

bool Graph::usesMemory(Operation *op) const {
  return op->getNumResults() != 1 ||
         llvm::is_contained(
             {OpKind::Loop, OpKind::Branch, OpKind::PerDevice, OpKind::Barrier},
             host.getKind(op)) ||
         host.hasEffects(op) || host.getContraction(op);
}

bool Graph::isInMemory(Value value) const {
  Operation *op = value.getDefiningOp();
  return !op || op->getBlock() != &block || op->getNumOperands() == 0 ||
         isa_and_present<FP8Dialect>(op->getDialect()) ||
         host.getKind(op) == OpKind::Reduce || usesMemory(op);
}

bool Graph::needsMemory(Value value) const {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return user->getBlock() != &block || usesMemory(user) ||
           (getReshaped(user->getResult(0)) == value &&
            needsMemory(user->getResult(0)));
  });
}
