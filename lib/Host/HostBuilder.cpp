// What every host builds in the same way, from its own few ops.

#include "fp8/Host/HostBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

Sizes HostBuilder::getSizes(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector<4>(
      shape, [&](int64_t size) -> Size { return getIndexAttr(size); });
}

Sizes HostBuilder::getSizes(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Sizes sizes = getSizes(type.getShape());
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(axis))
      size = getSize(tensor, axis);
  return sizes;
}

Value HostBuilder::materialize(Size size) {
  if (auto value = dyn_cast<Value>(size))
    return value;
  return constant(
      DenseElementsAttr::get(RankedTensorType::get({}, getI32Type()),
                             int32_t(*getConstantIntValue(size))));
}

template <typename Op>
static Value combine(HostBuilder &builder, Size lhs, Size rhs) {
  return builder.map({builder.materialize(lhs), builder.materialize(rhs)},
                     [](ImplicitLocOpBuilder &b, ValueRange in) {
                       return SmallVector<Value>{Op::create(b, in[0], in[1])};
                     })[0];
}

Size HostBuilder::multiply(ArrayRef<Size> sizes) {
  int64_t known = 1;
  Value unknown;
  for (Size size : sizes) {
    if (auto value = dyn_cast<Value>(size))
      unknown = unknown ? combine<arith::MulIOp>(*this, unknown, value) : value;
    else
      known *= *getConstantIntValue(size);
  }
  if (!unknown)
    return getIndexAttr(known);
  return known == 1
             ? unknown
             : combine<arith::MulIOp>(*this, unknown, getIndexAttr(known));
}

Size HostBuilder::divideCeil(Size size, int64_t divisor) {
  if (divisor == 1)
    return size;
  if (!isa<Value>(size))
    return getIndexAttr(llvm::divideCeil(*getConstantIntValue(size), divisor));
  Value raised = combine<arith::AddIOp>(*this, size, getIndexAttr(divisor - 1));
  return combine<arith::DivSIOp>(*this, raised, getIndexAttr(divisor));
}

Value HostBuilder::max(Value a, Value c) {
  return combine<arith::MaxSIOp>(*this, a, c);
}

Value HostBuilder::clamp(Value index, int64_t count) {
  return combine<arith::MinSIOp>(
      *this, combine<arith::MaxSIOp>(*this, index, getIndexAttr(0)),
      getIndexAttr(count - 1));
}

Value HostBuilder::multiplyAdd(Value a, int64_t factor, Value c) {
  Size product = multiply({convert(a, getI32Type()), getIndexAttr(factor)});
  return combine<arith::AddIOp>(*this, product, convert(c, getI32Type()));
}

Value HostBuilder::zeros(ArrayRef<int64_t> shape, Type element) {
  auto scalar = RankedTensorType::get({}, element);
  return broadcast(constant(cast<DenseElementsAttr>(getZeroAttr(scalar))),
                   getSizes(shape));
}

Value HostBuilder::bitcast(Value x, Type element) {
  if (getElementTypeOrSelf(x) == element)
    return x;
  return map(x, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    return SmallVector<Value>{arith::BitcastOp::create(b, element, in[0])};
  })[0];
}
