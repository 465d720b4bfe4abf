#include "fp8/Analysis/Optimizer.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

static bool hasSameShape(Value a, Value b) {
  auto x = dyn_cast<RankedTensorType>(a.getType()),
       y = dyn_cast<RankedTensorType>(b.getType());
  return x && y && x.getShape() == y.getShape();
}

Value Lineage::getCopied(const Host &host, Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *op =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  OpKind kind = host.getKind(op);
  if (kind == OpKind::PerDevice)
    return result ? op->getRegion(0).front().back().getOperand(
                        result.getResultNumber())
                  : op->getOperand(cast<BlockArgument>(value).getArgNumber());
  std::optional<View> view = host.getView(value);
  if (!view || kind == OpKind::Elementwise ||
      view->source.getType() != value.getType())
    return nullptr;
  return view->kind == View::Kind::Barrier || view->kind == View::Kind::Fence
             ? view->source
             : nullptr;
}

bool Lineage::isAligned(const Pointwise::Input &input, Value value) {
  return hasSameShape(input.value, value) && isIdentityPermutation(input.axes);
}

std::optional<double> Lineage::getNumber(const Host &host, Value value) {
  for (;;) {
    std::optional<Pointwise> pointwise = host.getPointwise(value);
    if (Value copied = getCopied(host, value))
      value = copied;
    else if (pointwise && pointwise->inputs.size() == 1 &&
             pointwise->formula->getBlock().empty())
      value = pointwise->inputs.front().value;
    else
      break;
  }
  auto constant =
      dyn_cast_if_present<DenseFPElementsAttr>(host.getConstant(value));
  if (!constant || !constant.isSplat())
    return std::nullopt;
  return FloatAttr::getValueAsDouble(constant.getSplatValue<APFloat>());
}

/// Nothing if `value` is not computed element by element.
static std::optional<SmallVector<Value, 3>> findInputs(const Host &host,
                                                       Value value) {
  SmallVector<Value, 3> inputs;
  if (Value copied = Lineage::getCopied(host, value))
    return SmallVector<Value, 3>{copied};
  Operation *op = value.getDefiningOp();
  if (!op)
    return std::nullopt;
  if (host.getConstant(value))
    return inputs;
  // A broadcast that only adds axes of size 1 carries a whole gradient.
  if (Value reshaped = host.getReshaped(value);
      reshaped && typeOf(reshaped).getRank() > 0)
    return std::nullopt;
  if (std::optional<Pointwise> pointwise = host.getPointwise(value)) {
    for (const Pointwise::Input &input : pointwise->inputs)
      if (Lineage::isAligned(input, value))
        inputs.push_back(input.value);
    return inputs;
  }
  if (host.getKind(op) != OpKind::Elementwise)
    return std::nullopt;
  llvm::copy_if(host.getInputs(op), std::back_inserter(inputs),
                [&](Value input) { return hasSameShape(input, value); });
  return inputs;
}

Lineage::Lineage(const Host &host, ValueRange roots) {
  SmallVector<Value> stack(roots);
  while (!stack.empty()) {
    Value value = stack.back();
    if (inputs.contains(value)) {
      values.insert(stack.pop_back_val());
      continue;
    }
    std::optional<SmallVector<Value, 3>> found = findInputs(host, value);
    llvm::append_range(stack,
                       inputs[value] = found.value_or(SmallVector<Value, 3>()));
    if (found || !isa<FloatType>(getElementTypeOrSelf(value)))
      continue;
    auto argument = dyn_cast<BlockArgument>(value);
    if (argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      arguments.push_back(argument);
    else
      sources.push_back(value);
  }
}
