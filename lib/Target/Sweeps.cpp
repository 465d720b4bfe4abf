// Splits a kernel's body into passes over its rows.

#include "fp8/Target/Backend.h"

using namespace mlir;
using namespace mlir::fp8;

bool fp8::isRowReduction(Operation *op) {
  if (!isa_and_present<AmaxOp, ReduceOp>(op) ||
      !(BlockShape::get(op->getAttrOfType<DenseI64ArrayAttr>("block")) ==
        BlockShape{1, BlockShape::kWhole}))
    return false;
  return isa<ReduceOp>(op) ||
         !llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>);
}

SmallVector<KernelSignature::Sweep, 1> fp8::planSweeps(Block &body) {
  // An op's stage is the first sweep in which its operands are known.
  DenseMap<Operation *, unsigned> stages;
  SmallVector<KernelSignature::Sweep, 1> sweeps(1);
  for (Operation &op : body.without_terminator()) {
    unsigned stage = 0;
    for (Value operand : op.getOperands())
      if (Operation *producer = operand.getDefiningOp())
        stage = std::max(stage, stages[producer] + isRowReduction(producer));
    stages[&op] = stage;
    sweeps.resize(std::max<size_t>(sweeps.size(), stage + 1));
  }
  for (Value value : body.getTerminator()->getOperands())
    sweeps[stages.lookup(value.getDefiningOp())].stores.push_back(value);

  for (auto [stage, sweep] : llvm::enumerate(sweeps)) {
    DenseSet<Operation *> needed;
    for (Value value : sweep.stores)
      needed.insert(value.getDefiningOp());
    for (Operation &op : llvm::reverse(body.without_terminator())) {
      if (isRowReduction(&op) ? stages[&op] != stage : !needed.contains(&op))
        continue;
      sweep.ops.push_back(&op);
      for (Value operand : getNeededOperands(&op))
        needed.insert(operand.getDefiningOp());
    }
    std::reverse(sweep.ops.begin(), sweep.ops.end());
  }
  return sweeps;
}
