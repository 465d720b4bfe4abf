#include "Evaluator.h"
#include "Vectors.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

static bool isHalf(Type type) { return type.isBF16() || type.isF16(); }

Expr fromStorage(Expr stored, Value tensor) {
  Type type = getElementTypeOrSelf(tensor);
  if (type.isInteger(1))
    return stored.to(type);
  return isHalf(type) ? widen(stored, type) : stored;
}

Expr Evaluator::getStored(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (type.isInteger(1))
    return get(value).to(e.i8);
  return isHalf(type) ? narrow(get(value), type) : get(value);
}

Expr Evaluator::get(Value value) {
  if (Expr result = known.lookup(value))
    return result;
  Expr result = source(value);
  if (!result)
    result = compute(value);
  return known[value] = result;
}

/// Whether every NaN in `value` has 16 low bits of zero. IEEE arithmetic passes
/// an operand's NaN on or makes such a one, so a chain that starts from bf16
/// needs no test for NaN where it rounds.
bool Evaluator::hasShortNaNs(Value value) {
  Type type = getElementTypeOrSelf(value);
  Operation *op = value.getDefiningOp();
  if (type.isBF16() || type.isInteger())
    return true;
  if (!op || !isa<arith::ArithDialect>(op->getDialect()))
    return isa_and_present<BroadcastOp>(op) && hasShortNaNs(op->getOperand(0));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return !cast<DenseElementsAttr>(constant.getValue())
                .getSplatValue<APFloat>()
                .isNaN();
  if (auto found = shortNaNs.find(value); found != shortNaNs.end())
    return found->second;
  bool result = llvm::all_of(op->getOperands(),
                             [&](Value input) { return hasShortNaNs(input); });
  return shortNaNs[value] = result;
}

Expr Evaluator::computeScale(ScaleOp op, Value result) {
  SmallVector<Value> operands;
  for (Value operand : getNeededOperands(op))
    operands.push_back(get(operand));
  if (isSpeculative(op))
    operands.push_back(e.getSeenAmax(op).splat(lanes));
  Scales scales = buildScale(e, op, operands);
  known[op.getScale()] = e.wrap(scales.scale);
  known[op.getScaleInv()] = e.wrap(scales.scaleInv);
  return known.at(result);
}

/// MLIR's approximation takes a subnormal for the least normal number.
static Expr emitLog(Expr x) {
  Emitter &e = x.getEmitter();
  int64_t lanes = x.getLanes();
  Expr isSmall = x.as(e.i32) < 1 << 23;
  Value normal = select(isSmall, x * (1 << 23), x);
  Expr log = e.wrap(math::LogOp::create(e, normal));
  return select(isSmall, log - e.real(23 * llvm::numbers::ln2f, lanes), log);
}

Expr Evaluator::compute(Value value) {
  Operation *op = value.getDefiningOp();
  Type type = getElementTypeOrSelf(value);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto elements = cast<DenseElementsAttr>(constant.getValue());
    auto scalar = cast<TypedAttr>(elements.getSplatValue<Attribute>());
    return e.wrap(arith::ConstantOp::create(e, scalar)).splat(lanes);
  }
  if (auto scale = dyn_cast<ScaleOp>(op))
    return computeScale(scale, value);

  auto inputs = llvm::map_to_vector(
      getNeededOperands(op), [&](Value input) -> Value { return get(input); });
  if (isa<BroadcastOp, arith::ExtFOp>(op))
    return e.wrap(inputs[0]);
  if (isa<arith::TruncFOp>(op))
    return round(e.wrap(inputs[0]), type, hasShortNaNs(op->getOperand(0)));
  if (isa<QuantizeOp>(op))
    return e.wrap(buildQuantize(e, inputs[0], inputs[1], getFormat(type),
                                Casts::Emulated));
  if (isa<DequantizeOp>(op))
    return round(e.wrap(buildDequantize(e, inputs[0], inputs[1],
                                        getFormat(op->getOperand(0).getType()),
                                        Casts::Emulated)),
                 type);
  if (isa<math::LogOp>(op))
    return emitLog(e.wrap(inputs[0]));
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return e.wrap(
        arith::CmpFOp::create(e, compare.getPredicate(), inputs[0], inputs[1]));
  // The same op on vectors, without the flags that would loosen its rounding.
  OperationState state(e.getLoc(), op->getName());
  state.addOperands(inputs);
  state.addTypes(lanes ? VectorType::get(lanes, type) : type);
  return e.wrap(e.insert(Operation::create(state))->getResult(0));
}

} // namespace mlir::fp8::cpu
