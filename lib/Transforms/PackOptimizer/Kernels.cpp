// The two runs of an update, each as one kernel.

#include "Storage.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

namespace {
/// Builds the body of a kernel from its results back, so that it takes only the
/// operands that they need.
class Body {
public:
  Body(HostBuilder &host, const Computation &computation, Layers layers)
      : host(host), computation(computation), layers(layers),
        block(std::make_unique<Block>()), b(host.getLoc(), host.getContext()) {
    b.setInsertionPointToEnd(block.get());
  }

  Value findAmax(unsigned result) {
    return AmaxOp::create(
        b, RankedTensorType::get(layers.getMatrixScales(), b.getF32Type()),
        compute(computation.formula->getResults()[result]), getBlock());
  }
  /// `position` is the one among the kernel's results.
  Value store(unsigned result, int64_t position, Form form, Value scale);
  /// Returns the kernel's results in the given shape.
  Values finish(ValueRange results, ArrayRef<int64_t> shape);

private:
  Type getMatrix(Type element) const {
    return RankedTensorType::get(layers.getMatrix(), element);
  }
  DenseI64ArrayAttr getBlock() { return layers.getBlock(b.getContext()); }
  Value take(Value outer, ArrayRef<int64_t> shape) {
    positions[outer] = operands.size();
    operands.push_back(host.reshape(outer, shape));
    return block->addArgument(operands.back().getType(), b.getLoc());
  }
  Value spread(Value small) {
    Type type = getMatrix(getElementTypeOrSelf(small));
    return small.getType() == type ? small
                                   : BroadcastOp::create(b, type, small);
  }
  Value load(Stored input);
  Value compute(Value scalar);

  HostBuilder &host;
  const Computation &computation;
  Layers layers;
  std::unique_ptr<Block> block;
  ImplicitLocOpBuilder b;
  Values operands;
  DenseMap<Value, int64_t> positions;
  SmallVector<int64_t> inPlace;
  /// For the values of the formula.
  DenseMap<Value, Value> matrices;
};
} // namespace

Value Body::load(Stored input) {
  Type wide = getMatrix(b.getF32Type());
  if (typeOf(input.values).getRank() == 0)
    return spread(take(fp8::load(host, input), {}));
  if (ArrayRef<int64_t> shape = typeOf(input.values).getShape();
      shape != layers.shape)
    return spread(take(input.values, Layers{shape, layers.axes}.getMatrix()));
  Value values = take(input.values, layers.getMatrix());
  Value scaleInv =
      input.scaleInv ? take(input.scaleInv, layers.getMatrixScales()) : nullptr;
  if (Form{getElementTypeOrSelf(values)}.isCodes())
    return DequantizeOp::create(b, wide, values, scaleInv, getBlock());
  if (values.getType() != wide)
    values = arith::ExtFOp::create(b, wide, values);
  return scaleInv ? arith::MulFOp::create(b, values, spread(scaleInv)) : values;
}

Value Body::compute(Value scalar) {
  if (Value known = matrices.lookup(scalar))
    return known;
  Operation *op = scalar.getDefiningOp();
  Value matrix;
  if (!op) {
    matrix =
        load(computation.inputs[cast<BlockArgument>(scalar).getArgNumber()]);
  } else if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    matrix = spread(arith::ConstantOp::create(
        b, DenseElementsAttr::get(RankedTensorType::get({}, scalar.getType()),
                                  Attribute(constant.getValue()))));
  } else {
    Values inputs = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return compute(operand); });
    Operation *copy = b.clone(*op);
    copy->setOperands(inputs);
    matrix = copy->getResult(0);
    matrix.setType(getMatrix(scalar.getType()));
  }
  return matrices[scalar] = matrix;
}

Value Body::store(unsigned result, int64_t position, Form form, Value scale) {
  Value wide = compute(computation.formula->getResults()[result]);
  Type type = getMatrix(form.element);
  if (!computation.replaced.empty() &&
      positions.contains(computation.replaced[result]))
    inPlace.append({position, positions[computation.replaced[result]]});
  if (scale)
    scale = take(scale, layers.getMatrixScales());
  if (form.isCodes())
    return QuantizeOp::create(b, type, wide, scale, getBlock());
  if (scale)
    wide = arith::MulFOp::create(b, wide, spread(scale));
  return wide.getType() == type ? wide : arith::TruncFOp::create(b, type, wide);
}

Values Body::finish(ValueRange results, ArrayRef<int64_t> shape) {
  YieldOp::create(b, results);
  auto kernel = KernelOp::create(host, results.getTypes(), operands);
  if (!inPlace.empty())
    kernel->setAttr(kInPlaceAttr, b.getDenseI64ArrayAttr(inPlace));
  kernel.getRegion().push_back(block.release());
  return llvm::map_to_vector(kernel.getResults(), [&](Value result) {
    return host.reshape(result, shape);
  });
}

Values fp8::buildAmaxKernel(HostBuilder &b, const Computation &computation,
                            ArrayRef<Form> forms, Layers layers) {
  Body body(b, computation, layers);
  Values amaxes;
  for (auto [result, form] : llvm::enumerate(forms))
    if (form.isScaled)
      amaxes.push_back(body.findAmax(result));
  return body.finish(amaxes, layers.getLeading());
}

/// The input that is stored as `result` just as it is, because the host has
/// computed all of that; or else null.
static Value findFinished(const Computation &computation, unsigned result,
                          Form form) {
  auto scalar =
      dyn_cast<BlockArgument>(computation.formula->getResults()[result]);
  if (!scalar || form.isScaled)
    return nullptr;
  Stored input = computation.inputs[scalar.getArgNumber()];
  RankedTensorType type = typeOf(input.values);
  bool isStored = !input.scaleInv && type.getRank() > 0 &&
                  type.getElementType() == form.element;
  return isStored ? input.values : nullptr;
}

Values fp8::buildStoreKernel(HostBuilder &b, const Computation &computation,
                             ArrayRef<Form> forms, ValueRange scales,
                             Layers layers) {
  Body body(b, computation, layers);
  Values results, yielded;
  auto scale = scales.begin();
  for (auto [result, form] : llvm::enumerate(forms))
    if (!results.emplace_back(findFinished(computation, result, form)))
      yielded.push_back(body.store(result, yielded.size(), form,
                                   form.isScaled ? *scale++ : nullptr));
  for (Value value : body.finish(yielded, layers.shape))
    *llvm::find(results, Value()) = value;
  return results;
}
