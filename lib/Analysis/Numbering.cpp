#include "Numbering.h"
#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;

Numbering::Numbering(func::FuncOp entry, const Host &host) : host(host) {
  // In program order, operands are known already, so recursion stays shallow.
  entry.walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (!host.getView(result))
        getRoot(result);
  });
}

size_t Numbering::get(Value value, Operation *user) {
  Origin origin = Origin::trace(host, value, user);
  llvm::hash_code hash = getRoot(origin.root);
  for (const Pieces &pieces : origin.axes)
    hash = llvm::hash_combine(hash, hashPieces(pieces));
  return hash;
}

size_t Numbering::getRoot(Value root) {
  // The address is what a value gets that depends on itself.
  auto [entry, isNew] = roots.try_emplace(root, hash_value(root));
  if (!isNew)
    return entry->second;
  size_t number = compute(root);
  return roots[root] = number;
}

size_t Numbering::compute(Value root) {
  if (auto argument = dyn_cast<BlockArgument>(root)) {
    Operation *op = argument.getOwner()->getParentOp();
    if (host.getKind(op) != OpKind::Loop)
      return hash_value(root);
    std::optional<unsigned> carry = getCarryNumber(root);
    return llvm::hash_combine(op->getName(),
                              carry ? get(host.getInits(op)[*carry], op) : 0);
  }

  Operation *op = root.getDefiningOp();
  unsigned index = cast<OpResult>(root).getResultNumber();
  OpKind kind = host.getKind(op);
  if (host.hasEffects(op))
    return hash_value(root);
  llvm::hash_code hash = llvm::hash_combine(op->getName(), root.getType());
  if (isControlFlow(kind)) {
    Operation *yield = &op->getRegions().back().front().back();
    return llvm::hash_combine(hash, get(yield->getOperand(index), yield));
  }
  if (kind == OpKind::Barrier)
    return get(op->getOperand(index), op);

  hash = llvm::hash_combine(hash, index, op->hashProperties());
  for (NamedAttribute attribute : op->getRawDictionaryAttrs())
    if (attribute.getName() != RecipeAttr::kAttrName)
      hash = llvm::hash_combine(hash, attribute);
  for (Value operand : host.getInputs(op))
    hash = llvm::hash_combine(hash, get(operand, op));
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      hash = llvm::hash_combine(hash, inner.getName());
  return hash;
}
