#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;

/// The values that `use` is passed to, or else that are computed from it.
static SmallVector<Value> getSuccessors(const Host &host, OpOperand &use) {
  Operation *op = use.getOwner(), *parent = op->getParentOp();
  unsigned i = use.getOperandNumber();
  if (op == &op->getBlock()->back()) {
    OpKind kind = host.getKind(parent);
    if (kind == OpKind::Loop && op->getBlock() != &host.getLoopBody(parent))
      return {};
    if (isControlFlow(kind))
      return {parent->getResult(i)};
    // A body that works on elements may read other tensors, as a lookup does.
    return parent->getResults();
  }
  switch (host.getKind(op)) {
  case OpKind::Loop:
    if (unsigned bounds = op->getNumOperands() - op->getNumResults();
        i >= bounds)
      return {host.getCarried(op)[i - bounds]};
    return {};
  case OpKind::PerDevice:
    return {op->getRegion(0).getArgument(i)};
  case OpKind::Barrier:
    return {op->getResult(i)};
  case OpKind::Branch:
    return {};
  default:
    if (!llvm::is_contained(host.getInputs(op), use.get()))
      return {};
    return op->getResults();
  }
}

void fp8::walkForward(const Host &host, ArrayRef<Value> starts,
                      function_ref<WalkResult(OpOperand &)> visit) {
  llvm::SetVector<Value> reached(starts.begin(), starts.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      WalkResult result = visit(use);
      if (result.wasInterrupted())
        return;
      if (!result.wasSkipped())
        reached.insert_range(getSuccessors(host, use));
    }
  }
}
