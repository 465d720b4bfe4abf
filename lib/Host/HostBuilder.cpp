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

Size HostBuilder::divideAndAdd(Size size, int64_t divisor, int64_t addend) {
  if (!isa<Value>(size))
    return getIndexAttr(*getConstantIntValue(size) / divisor + addend);
  return combine<arith::AddIOp>(
      *this, combine<arith::DivSIOp>(*this, size, getIndexAttr(divisor)),
      getIndexAttr(addend));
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

/// Hosts take maxima of integers that are not negative. So NaN and the values
/// from +0 up compete by their bits, and the others, if there are none of
/// those, by their distance from infinity.
Value HostBuilder::findRowMaxima(Value x) {
  constexpr int32_t infinity = 0x7F800000, quietNaN = 0x7FC00000;
  auto integer = [](ImplicitLocOpBuilder &b, int32_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  SmallVector<Value> keys =
      map(x, [&](ImplicitLocOpBuilder &b, ValueRange in) -> SmallVector<Value> {
        Value bits = arith::BitcastOp::create(b, b.getI32Type(), in[0]);
        Value size = arith::AndIOp::create(b, bits, integer(b, INT32_MAX));
        Value isNaN = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, size,
                                            integer(b, infinity));
        Value high =
            arith::SelectOp::create(b, isNaN, integer(b, quietNaN), bits);
        return {arith::AddIOp::create(
                    b, arith::MaxSIOp::create(b, high, integer(b, -1)),
                    integer(b, 1)),
                arith::MaxSIOp::create(
                    b, arith::SubIOp::create(b, integer(b, infinity), size),
                    integer(b, 0))};
      });
  return map(reduceMaxTogether(keys, typeOf(x).getRank() - 1),
             [&](ImplicitLocOpBuilder &b, ValueRange in) -> SmallVector<Value> {
               Value hasHigh = arith::CmpIOp::create(
                   b, arith::CmpIPredicate::sgt, in[0], integer(b, 0));
               Value low = arith::OrIOp::create(
                   b, arith::SubIOp::create(b, integer(b, infinity), in[1]),
                   integer(b, INT32_MIN));
               Value bits = arith::SelectOp::create(
                   b, hasHigh, arith::SubIOp::create(b, in[0], integer(b, 1)),
                   low);
               return {arith::BitcastOp::create(b, b.getF32Type(), bits)};
             })[0];
}
