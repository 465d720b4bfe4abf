#include "Rebuild.h"

using namespace mlir;

/// Moves the regions of `op` into a copy that has other results.
static Operation *rebuild(OpBuilder &b, Operation *op, TypeRange results) {
  b.setInsertionPointAfter(op);
  Operation *copy = b.insert(
      Operation::create(op->getLoc(), op->getName(), results, op->getOperands(),
                        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                        {}, op->getNumRegions()));
  for (auto [to, from] : llvm::zip_equal(copy->getRegions(), op->getRegions()))
    to.takeBody(from);
  // These list one entry for each result, and XLA infers them again.
  copy->removeAttr("mhlo.sharding");
  copy->removeAttr("sdy.sharding");
  return copy;
}

ValueRange fp8::appendResults(OpBuilder &b, Operation *op, TypeRange types) {
  SmallVector<Type> results(op->getResultTypes());
  llvm::append_range(results, types);
  Operation *copy = rebuild(b, op, results);
  op->replaceAllUsesWith(copy->getResults().drop_back(types.size()));
  op->erase();
  return copy->getResults().take_back(types.size());
}

void fp8::eraseResults(OpBuilder &b, Operation *op, const BitVector &unused) {
  SmallVector<Value> kept;
  for (OpResult result : op->getResults())
    if (!unused[result.getResultNumber()])
      kept.push_back(result);
  for (auto [from, to] :
       llvm::zip_equal(kept, rebuild(b, op, ValueRange(kept))->getResults()))
    from.replaceAllUsesWith(to);
  op->erase();
}

Value fp8::addBranchResult(OpBuilder &b, Operation *op,
                           function_ref<Value(Block &)> yield) {
  Value value;
  for (Region &region : op->getRegions()) {
    b.setInsertionPoint(&region.front().back());
    value = yield(region.front());
    appendOperands(&region.front().back(), value);
  }
  return appendResults(b, op, value.getType()).front();
}
