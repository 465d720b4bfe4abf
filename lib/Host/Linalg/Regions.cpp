// Builds and changes the loops and branches of scf.

#include "../Rebuild.h"
#include "Builder.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp8;

Value lin::Builder::choose(Value condition, function_ref<Value()> ifTrue,
                           function_ref<Value()> ifFalse) {
  auto op = scf::IfOp::create(
      *this, getNoneType(),
      tensor::ExtractOp::create(*this, condition, ValueRange()),
      /*withElseRegion=*/true);
  for (auto [region, body] :
       llvm::zip_equal(op->getRegions(), std::array{ifTrue, ifFalse})) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(&region.front());
    Value result = body();
    scf::YieldOp::create(*this, result);
    op.getResult(0).setType(result.getType());
  }
  return op.getResult(0);
}

ValueRange
lin::Builder::addCarries(Operation *op, ValueRange inits,
                         function_ref<SmallVector<Value>(ValueRange)> next) {
  appendOperands(op, inits);
  for (Region &region : op->getRegions())
    for (Type type : inits.getTypes())
      region.addArgument(type, getLoc());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    appendOperands(loop.getConditionOp(),
                   loop.getBeforeArguments().take_back(inits.size()));

  Block &body = getHost().getLoopBody(op);
  setInsertionPoint(&body.back());
  ValueRange carried = body.getArguments().take_back(inits.size());
  SmallVector<Value> values = next(carried);
  // By default, bufferization wants a loop to yield the buffers that it took.
  for (auto [value, buffer] : llvm::zip_equal(values, carried))
    if (auto write = value.getDefiningOp<tensor::InsertSliceOp>();
        !write || write.getDest() != buffer)
      value = linalg::CopyOp::create(*this, value, buffer).getResult(0);
  appendOperands(&body.back(), values);
  return appendResults(*this, op, inits.getTypes());
}

Value lin::Builder::addResult(Operation *op,
                              function_ref<Value(Block &)> yield) {
  return addBranchResult(*this, op, yield);
}

void lin::Builder::dropResults(Operation *op, const BitVector &unused) {
  // Bounds, a counter or a condition may come before what is passed on.
  auto atEndOf = [&](unsigned count) {
    BitVector bits(count);
    for (unsigned i : unused.set_bits())
      bits.set(count - unused.size() + i);
    return bits;
  };
  bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
  if (isLoop)
    op->eraseOperands(atEndOf(op->getNumOperands()));
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    block.back().eraseOperands(atEndOf(block.back().getNumOperands()));
    if (isLoop)
      block.eraseArguments(atEndOf(block.getNumArguments()));
  }
  eraseResults(*this, op, unused);
}
