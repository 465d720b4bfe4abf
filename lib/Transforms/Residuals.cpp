#include "Residuals.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// Marks the stand-in for a stack that a loop does not carry yet.
constexpr StringLiteral kStackAttr = "fp8.stack";

static bool isStack(const Step &step) { return step.kind == Step::Kind::Stack; }

Value fp8::carry(HostBuilder &b, Value value, ArrayRef<Step> path) {
  for (const Step &step : path.drop_until(isStack)) {
    b.setInsertionPointAfterValue(step.result);
    if (step.is(View::Kind::Index))
      value = b.readEntry(value, step.view.index);
    if (!isStack(step))
      continue;
    SmallVector<int64_t> shape{typeOf(step.result).getDimSize(0)};
    llvm::append_range(shape, typeOf(value).getShape());
    auto stack = UnrealizedConversionCastOp::create(
        b, typeOf(value).clone(shape), ValueRange{value, step.view.index});
    stack->setAttr(kStackAttr, b.getUnitAttr());
    value = stack.getResult(0);
  }
  return value;
}

static Value asTensor(HostBuilder &b, Value index) {
  b.setInsertionPointAfterValue(index);
  return index.getType().isIndex() ? b.convert(index, b.getI32Type()) : index;
}

void fp8::carryIndices(HostBuilder *b, const Host &host, Sites &sites) {
  for (Product &product : sites.products) {
    for (unsigned side : {0, 1}) {
      if (!product.site || product.hasIndices())
        break;
      Operation *op = product.dot.op;
      SmallVector<Step> path = findPath(host, op->getOperand(side), op);
      if (const Product *twin = findForwardTwin(host, *product.site, path))
        for (auto [slice, forward] :
             llvm::zip_equal(product.slices, twin->slices))
          slice.index =
              b ? carry(*b, asTensor(*b, forward.index), path) : forward.index;
    }
  }
}

void fp8::buildStacks(HostBuilder &b, func::FuncOp entry) {
  llvm::MapVector<Block *, SmallVector<UnrealizedConversionCastOp>> stacks;
  entry.walk([&](UnrealizedConversionCastOp op) {
    if (op->hasAttr(kStackAttr))
      stacks[op.getOperand(1).getParentBlock()].push_back(op);
  });
  for (auto &[body, standIns] : stacks) {
    b.setInsertionPoint(body->getParentOp());
    SmallVector<Value> inits;
    for (UnrealizedConversionCastOp op : standIns)
      inits.push_back(b.zeros(typeOf(op.getResult(0)).getShape(),
                              getElementTypeOrSelf(op.getResult(0))));
    ValueRange results = b.addCarries(
        body->getParentOp(), inits,
        [&, &standIns = standIns](ValueRange carried) {
          SmallVector<Value> next;
          for (auto [stack, op] : llvm::zip_equal(carried, standIns))
            next.push_back(
                b.writeEntry(stack, op.getOperand(0), op.getOperand(1)));
          return next;
        });
    for (auto [op, result] : llvm::zip_equal(standIns, results)) {
      op.getResult(0).replaceAllUsesWith(result);
      op.erase();
    }
  }
}
