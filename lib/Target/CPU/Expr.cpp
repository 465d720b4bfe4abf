// The operators of Expr and Pointer.

#include "Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

static Type withLanes(Type element, int64_t lanes) {
  return lanes ? VectorType::get(lanes, element) : element;
}

static int64_t getBits(Type type) {
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

static bool isFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

template <typename Op, typename... Args>
static Expr emit(Expr any, Args &&...args) {
  Emitter &e = any.getEmitter();
  return e.wrap(Op::create(e, std::forward<Args>(args)...)->getResult(0));
}

int64_t Expr::getLanes() const {
  auto vector = dyn_cast<VectorType>(getType());
  return vector ? vector.getNumElements() : 0;
}

Expr Expr::to(Type element) const {
  Type type = withLanes(element, getLanes());
  if (type == getType())
    return *this;
  bool widens = getBits(type) > getBits(getType());
  if (isFloat(type))
    return widens ? emit<arith::ExtFOp>(*this, type, value)
                  : emit<arith::TruncFOp>(*this, type, value);
  return widens ? emit<arith::ExtUIOp>(*this, type, value)
                : emit<arith::TruncIOp>(*this, type, value);
}

Expr Expr::as(Type element) const {
  int64_t lanes = getLanes() * getBits(getType()) / getBits(element);
  return emit<LLVM::BitcastOp>(*this, withLanes(element, lanes), value);
}

Expr Expr::splat(int64_t lanes) const {
  if (!lanes)
    return *this;
  return emit<vector::BroadcastOp>(*this, withLanes(getType(), lanes), value);
}

Expr Expr::slice(int64_t first, int64_t count) const {
  return shuffle(*this, *this, count, [&](int64_t i) { return first + i; });
}

Expr Operand::like(Expr other) const {
  return expr ? expr : other.getEmitter().constant(other.getType(), constant);
}

template <typename IntOp, typename FloatOp = IntOp>
static Expr binary(Expr a, Operand b) {
  Value lhs = a, rhs = b.like(a);
  return isFloat(a.getType()) ? emit<FloatOp>(a, lhs, rhs)
                              : emit<IntOp>(a, lhs, rhs);
}

static Expr compare(arith::CmpIPredicate predicate, Expr a, Operand b) {
  return emit<arith::CmpIOp>(a, predicate, Value(a), Value(b.like(a)));
}

using namespace arith;
Expr operator+(Expr a, Operand b) { return binary<AddIOp, AddFOp>(a, b); }
Expr operator-(Expr a, Operand b) { return binary<SubIOp, SubFOp>(a, b); }
Expr operator*(Expr a, Operand b) { return binary<MulIOp, MulFOp>(a, b); }
Expr operator/(Expr a, Operand b) { return binary<DivUIOp>(a, b); }
Expr operator%(Expr a, Operand b) { return binary<RemUIOp>(a, b); }
Expr operator&(Expr a, Operand b) { return binary<AndIOp>(a, b); }
Expr operator|(Expr a, Operand b) { return binary<OrIOp>(a, b); }
Expr operator<<(Expr a, Operand b) { return binary<ShLIOp>(a, b); }
Expr operator>>(Expr a, Operand b) { return binary<ShRUIOp>(a, b); }
Expr operator==(Expr a, Operand b) { return compare(CmpIPredicate::eq, a, b); }
Expr operator<(Expr a, Operand b) { return compare(CmpIPredicate::slt, a, b); }
Expr operator>(Expr a, Operand b) { return compare(CmpIPredicate::sgt, a, b); }
Expr min(Expr a, Operand b) { return binary<MinSIOp>(a, b); }
Expr max(Expr a, Operand b) { return binary<MaxSIOp>(a, b); }
Expr ceilDiv(Expr a, Operand b) { return (a + b - 1) / b; }

Expr roundUp(Expr a, int64_t multiple) {
  return ceilDiv(a, multiple) * multiple;
}

Expr select(Expr condition, Operand onTrue, Expr onFalse) {
  return emit<SelectOp>(condition, Value(condition),
                        Value(onTrue.like(onFalse)), Value(onFalse));
}

Expr mulAdd(Expr a, Expr b, Expr c) {
  if (!a.getEmitter().isa.hasFma())
    return a * b + c;
  return emit<LLVM::FMAOp>(a, Value(a), Value(b), Value(c));
}

Expr shuffle(Expr a, Expr b, int64_t lanes,
             function_ref<int64_t(int64_t)> source) {
  auto mask = llvm::map_to_vector(llvm::seq(lanes), source);
  return emit<vector::ShuffleOp>(a, Value(a), Value(b), mask);
}

Expr concat(ArrayRef<Expr> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  Expr low = concat(vectors.take_front(vectors.size() / 2));
  Expr high = concat(vectors.drop_front(vectors.size() / 2));
  return shuffle(low, high, 2 * low.getLanes(), [](int64_t i) { return i; });
}

Expr any(Expr mask) {
  return emit<vector::ReductionOp>(mask, vector::CombiningKind::OR,
                                   Value(mask));
}

Expr reduceMax(Expr vector) {
  return emit<vector::ReductionOp>(vector, vector::CombiningKind::MAXSI,
                                   Value(vector));
}

Expr reduceSum(Expr vector) {
  for (int64_t half = vector.getLanes() / 2; half; half /= 2)
    vector = vector.slice(0, half) + vector.slice(half, half);
  return emit<vector::ExtractOp>(vector, Value(vector), int64_t(0));
}

Pointer Pointer::operator+(Operand elements) const {
  Value offset = address.getEmitter().index(elements);
  return {emit<LLVM::GEPOp>(address, address.getType(), element, Value(address),
                            ValueRange(offset)),
          element};
}

Expr Pointer::getBytes(Operand elements) const {
  return address.getEmitter().index(elements) * (getBits(element) / 8);
}

Expr Span::getMask() const {
  Emitter &e = count.getEmitter();
  // Scalar ops make these bits, which leaves the vector units to the work.
  if (e.isa.hasMasks() && lanes < 64) {
    Expr bits = ((e.index(1) << count) - 1).to(e.getIntegerType(lanes));
    return emit<LLVM::BitcastOp>(bits, withLanes(e.getI1Type(), lanes),
                                 Value(bits));
  }
  auto iota = llvm::to_vector(llvm::seq<int8_t>(lanes));
  Value steps = ConstantOp::create(
      e, DenseIntElementsAttr::get(VectorType::get(lanes, e.i8), iota));
  return e.wrap(steps) < count.to(e.i8).splat(lanes);
}

Expr Pointer::load(Span span) const {
  Emitter &e = address.getEmitter();
  Type type = withLanes(element, span.lanes);
  unsigned alignment = getBits(element) / 8;
  if (!span.count)
    return emit<LLVM::LoadOp>(address, type, Value(address), alignment);
  Expr zeros = e.zeros(element, span.lanes);
  if (e.isa.hasMasks())
    return emit<LLVM::MaskedLoadOp>(address, type, Value(address),
                                    Value(span.getMask()), Value(zeros),
                                    alignment,
                                    /*nontemporal=*/false);
  // LLVM would expand a masked access into a branch for each lane.
  Pointer copy = e.reserveStack(type).as(element);
  copy.store(zeros);
  LLVM::MemcpyOp::create(e, copy.address, address, getBytes(span.count),
                         /*isVolatile=*/false);
  return copy.load(span.lanes);
}

void Pointer::store(Expr value, Span span) const {
  Emitter &e = address.getEmitter();
  unsigned alignment = getBits(element) / 8;
  if (!span.count) {
    LLVM::StoreOp::create(e, value, address, alignment);
  } else if (e.isa.hasMasks()) {
    LLVM::MaskedStoreOp::create(e, value, address, span.getMask(), alignment);
  } else {
    Pointer copy = e.reserveStack(value.getType());
    copy.store(value);
    LLVM::MemcpyOp::create(e, address, copy.address, getBytes(span.count),
                           /*isVolatile=*/false);
  }
}

void Pointer::clear(Operand elements) const {
  Emitter &e = address.getEmitter();
  LLVM::MemsetOp::create(e, address, e.constant(e.i8, 0), getBytes(elements),
                         /*isVolatile=*/false);
}

void Pointer::raiseAtomically(Expr value) const {
  Emitter &e = address.getEmitter();
  auto relaxed = LLVM::AtomicOrdering::monotonic;
  auto seen = LLVM::LoadOp::create(e, e.i32, address, /*alignment=*/4);
  seen.setOrdering(relaxed);
  // Few values are records, and only those pay for a locked instruction.
  e.when(value > e.wrap(seen), [&] {
    LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::max, address, value,
                              relaxed);
  });
}

void Pointer::prefetch() const {
  LLVM::Prefetch::create(address.getEmitter(), address, /*rw=*/0, /*hint=*/2,
                         /*cache=*/1);
}

} // namespace mlir::fp8::cpu
