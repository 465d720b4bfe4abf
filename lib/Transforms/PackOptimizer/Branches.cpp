#include "Update.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fp8;

/// Whether running all of `branch` is safe, and costs little.
static bool canFlatten(const Host &host, Operation *branch) {
  auto isStatic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape();
  };
  if (host.getKind(branch) != OpKind::Branch ||
      !llvm::all_of(branch->getOperandTypes(), isStatic) ||
      !llvm::all_of(branch->getResultTypes(), isStatic))
    return false;
  return !branch
              ->walk([&](Operation *op) {
                bool isTerminator =
                    op != branch && op == &op->getBlock()->back();
                return (!isTerminator && host.hasEffects(op)) ||
                               host.getKind(op) == OpKind::Loop ||
                               host.getContraction(op) || isa<DotOp>(op)
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

/// A condition takes region 0 if it is true, and an index the region of its
/// number. Otherwise the last region is taken.
static Value isTaken(HostBuilder &host, Value selector, unsigned region) {
  if (typeOf(selector).getElementType().isInteger(1))
    return selector;
  return host.map(selector, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    return SmallVector<Value>{arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq, in[0],
        arith::ConstantIntOp::create(b, in[0].getType(), region))};
  })[0];
}

static void flatten(const Host &host, Operation *branch) {
  std::unique_ptr<HostBuilder> builder = host.makeBuilder(branch);
  SmallVector<Value> results;
  for (Region &region : llvm::reverse(branch->getRegions())) {
    Block &block = region.front();
    while (&block.front() != &block.back())
      block.front().moveBefore(branch);
    if (results.empty()) {
      results = block.back().getOperands();
      continue;
    }
    Value taken =
        isTaken(*builder, branch->getOperand(0), region.getRegionNumber());
    for (auto [result, value] :
         llvm::zip_equal(results, block.back().getOperands()))
      result = builder->map(
          {builder->broadcast(taken, builder->getSizes(value)), value, result},
          [](ImplicitLocOpBuilder &b, ValueRange in) {
            return SmallVector<Value>{
                arith::SelectOp::create(b, in[0], in[1], in[2])};
          })[0];
  }
  branch->replaceAllUsesWith(results);
  branch->erase();
}

void fp8::flattenUpdates(func::FuncOp entry, const Host &host) {
  DenseSet<Operation *> kept;
  for (;;) {
    Lineage lineage(host, entry.front().back().getOperands());
    auto found = llvm::find_if(lineage.sources, [&](Value source) {
      Operation *op = source.getDefiningOp();
      if (!op || typeOf(source).getRank() == 0 || kept.contains(op))
        return false;
      return canFlatten(host, op) || !kept.insert(op).second;
    });
    if (found == lineage.sources.end())
      return;
    flatten(host, found->getDefiningOp());
  }
}
