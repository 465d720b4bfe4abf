// Arith ops behind C++ operators, so that a formula reads like one.

#ifndef FP8_LIB_DIALECT_FP8_IR_LANES_H
#define FP8_LIB_DIALECT_FP8_IR_LANES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::detail {

constexpr int32_t kMagnitudeMask = 0x7fffffff;
/// The exponent field of an f32, which is also the bits of infinity.
constexpr int32_t kInfinity = 0x7f800000;
constexpr int32_t kQuietNaN = 0x7fc00000;
constexpr int32_t kMantissaMask = 0x007fffff;
constexpr int32_t kMantissaBits = 23;
constexpr int32_t kBias = 127;

inline int32_t bitsOf(float value) { return llvm::bit_cast<int32_t>(value); }

/// A scalar or a vector. Integer comparisons are signed, and `>>` is logical.
class Lanes {
public:
  Lanes(ImplicitLocOpBuilder &b, Value value) : b(&b), value(value) {}
  operator Value() const { return value; }

  /// Constants of this value's shape.
  Lanes integer(int32_t number) const {
    return splat(b->getI32IntegerAttr(number));
  }
  Lanes real(float number) const { return splat(b->getF32FloatAttr(number)); }
  Lanes byte(uint8_t number) const {
    return splat(b->getIntegerAttr(b->getI8Type(), APInt(8, number)));
  }

  template <typename Op>
  Lanes to(Type element) const {
    return {*b, Op::create(*b, withElement(element), value)};
  }
  Lanes bits() const { return to<arith::BitcastOp>(b->getI32Type()); }
  Lanes asReal() const { return to<arith::BitcastOp>(b->getF32Type()); }
  Lanes lowByte() const { return to<arith::TruncIOp>(b->getI8Type()); }
  Lanes signExtended() const { return to<arith::ExtSIOp>(b->getI32Type()); }

  template <typename Op>
  Lanes apply(Lanes other) const {
    return {*b, Op::create(*b, value, other.value)};
  }
  Lanes compare(arith::CmpIPredicate predicate, Lanes other) const {
    return {*b, arith::CmpIOp::create(*b, predicate, value, other.value)};
  }

  /// Either operand may be a Lanes or an integer.
  template <typename A, typename B>
  Lanes select(A ifTrue, B ifFalse) const {
    Lanes first = lift(ifTrue), second = lift(ifFalse);
    return {*b, arith::SelectOp::create(*b, value, first, second)};
  }

#define FP8_INTEGER_OP(NAME, OP)                                               \
  template <typename T>                                                        \
  Lanes NAME(T other) const {                                                  \
    return apply<arith::OP>(lift(other));                                      \
  }
  FP8_INTEGER_OP(operator+, AddIOp)
  FP8_INTEGER_OP(operator-, SubIOp)
  FP8_INTEGER_OP(operator%, RemSIOp)
  FP8_INTEGER_OP(operator&, AndIOp)
  FP8_INTEGER_OP(operator|, OrIOp)
  FP8_INTEGER_OP(operator<<, ShLIOp)
  FP8_INTEGER_OP(operator>>, ShRUIOp)
  FP8_INTEGER_OP(min, MinSIOp)
  FP8_INTEGER_OP(max, MaxSIOp)
#undef FP8_INTEGER_OP

#define FP8_COMPARISON(NAME, PREDICATE)                                        \
  template <typename T>                                                        \
  Lanes NAME(T other) const {                                                  \
    return compare(arith::CmpIPredicate::PREDICATE, lift(other));              \
  }
  FP8_COMPARISON(operator==, eq)
  FP8_COMPARISON(operator<, slt)
  FP8_COMPARISON(operator>, sgt)
#undef FP8_COMPARISON

private:
  Lanes lift(Lanes other) const { return other; }
  Lanes lift(int32_t number) const { return integer(number); }

  Type withElement(Type element) const {
    auto vector = dyn_cast<VectorType>(value.getType());
    return vector ? vector.clone(element) : element;
  }
  Lanes splat(TypedAttr scalar) const {
    if (auto vector = dyn_cast<VectorType>(withElement(scalar.getType())))
      scalar = DenseElementsAttr::get(vector, Attribute(scalar));
    return {*b, arith::ConstantOp::create(*b, scalar)};
  }

  ImplicitLocOpBuilder *b;
  Value value;
};

} // namespace mlir::fp8::detail

#endif // FP8_LIB_DIALECT_FP8_IR_LANES_H
