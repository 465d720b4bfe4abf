#include "Widen.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// The result of a constant op, or of a conversion of the constant `operand`.
static Attribute foldConstant(Operation *op, Attribute operand) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return constant.getValue();
  auto type = dyn_cast<FloatType>(op->getResultTypes().front());
  if (!type || !operand)
    return nullptr;
  APFloat number(type.getFloatSemantics());
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    number.convertFromAPInt(cast<IntegerAttr>(operand).getValue(),
                            isa<arith::SIToFPOp>(op),
                            APFloat::rmNearestTiesToEven);
  } else if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    bool losesInfo;
    number = cast<FloatAttr>(operand).getValue();
    number.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                   &losesInfo);
  } else {
    return nullptr;
  }
  return FloatAttr::get(type, number);
}

/// The element of a constant that has only one, through the broadcasts and
/// conversions that front ends put after it.
static Attribute getSplat(const Host &host, Value value, int depth = 6) {
  if (DenseElementsAttr constant = host.getConstant(value))
    return constant.isSplat() ? constant.getSplatValue<Attribute>() : nullptr;
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !op)
    return nullptr;
  if (Value source = host.getReshaped(value))
    return getSplat(host, source, depth - 1);
  if (host.getKind(op) != OpKind::Broadcast && host.getInputs(op).size() > 1)
    return nullptr;
  std::optional<Pointwise> map = host.getPointwise(value);
  if (!map || map->inputs.size() > 1)
    return nullptr;
  DenseMap<Value, Attribute> known;
  Block &block = map->formula->getBlock();
  if (!map->inputs.empty())
    known[block.getArgument(0)] =
        getSplat(host, map->inputs[0].value, depth - 1);
  for (Operation &step : block)
    if (step.getNumResults() == 1)
      known[step.getResult(0)] = foldConstant(
          &step,
          step.getNumOperands() ? known.lookup(step.getOperand(0)) : nullptr);
  return known.lookup(map->formula->getResults().front());
}

namespace {
class Widener {
public:
  explicit Widener(ImplicitLocOpBuilder &b) : b(b) {}

  /// Null for a value that is unknown, or of a type that kernels lack.
  Value get(Value original) {
    OpFoldResult known = values.lookup(original);
    if (!known || !isKernelElement(original.getType()))
      return nullptr;
    auto constant = dyn_cast<Attribute>(known);
    return constant ? materialize(constant) : cast<Value>(known);
  }

  Value materialize(Attribute constant) {
    if (auto number = dyn_cast<FloatAttr>(constant))
      constant = b.getF32FloatAttr(number.getValue().convertToFloat());
    return arith::ConstantOp::create(b, cast<TypedAttr>(constant));
  }

  void visit(Operation &op) {
    if (op.getNumResults() != 1 || op.getNumRegions() != 0)
      return;
    Attribute first =
        op.getNumOperands() ? getConstant(op.getOperand(0)) : nullptr;
    if (Attribute constant = foldConstant(&op, first))
      values[op.getResult(0)] = constant;
    else if (isKernelElement(op.getResultTypes().front()))
      values[op.getResult(0)] = build(op);
  }

  DenseMap<Value, OpFoldResult> values;

private:
  Attribute getConstant(Value original) const {
    return dyn_cast_if_present<Attribute>(values.lookup(original));
  }

  Value round(Value x, Type type) {
    if (!x || !isHalf(type))
      return x;
    Value narrow = arith::TruncFOp::create(b, type, x);
    return arith::ExtFOp::create(b, b.getF32Type(), narrow);
  }

  /// The powers that norms and activations are written with.
  Value buildPower(Operation &op) {
    Attribute exponent = getConstant(op.getOperand(1));
    double power = 0;
    if (auto number = dyn_cast_if_present<FloatAttr>(exponent))
      power = number.getValueAsDouble();
    else if (auto integer = dyn_cast_if_present<IntegerAttr>(exponent))
      power = integer.getValue().signedRoundToDouble();
    Value x = get(op.getOperand(0));
    double size = std::abs(power);
    if (!x || !llvm::is_contained({0.5, 1.0, 2.0, 3.0}, size))
      return nullptr;
    if (size == 0.5) {
      OperationState root(op.getLoc(), power < 0 ? "math.rsqrt" : "math.sqrt",
                          x, x.getType());
      return static_cast<OpBuilder &>(b).create(root)->getResult(0);
    }
    Value result = x;
    for (int factors = 1; factors < int(size); ++factors)
      result = arith::MulFOp::create(b, result, x);
    if (power < 0)
      result =
          arith::DivFOp::create(b, materialize(b.getF32FloatAttr(1)), result);
    return result;
  }

  Value build(Operation &op) {
    Type type = op.getResultTypes().front();
    StringRef name = op.getName().getStringRef();
    if (name == "math.powf" || name == "math.fpowi")
      return round(buildPower(op), type);
    SmallVector<Value, 3> operands;
    for (Value operand : op.getOperands())
      if (!operands.emplace_back(get(operand)))
        return nullptr;
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return op.getAttr("roundingmode") ? nullptr : round(operands[0], type);

    // Leaves out fast-math flags, which would free the back ends too much.
    NamedAttrList attributes;
    if (Attribute predicate = op.getAttr("predicate"))
      attributes.set("predicate", predicate);
    OperationState state(op.getLoc(), op.getName(), operands,
                         isHalf(type) ? b.getF32Type() : type, attributes);
    Operation *wide = static_cast<OpBuilder &>(b).create(state);
    if (!isKernelArithmetic(wide))
      return nullptr;
    bool isExact = name == "math.absf" ||
                   isa<arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp,
                       arith::SelectOp, arith::UIToFPOp>(op);
    return isExact ? wide->getResult(0) : round(wide->getResult(0), type);
  }

  ImplicitLocOpBuilder &b;
};
} // namespace

std::optional<Pointwise> fp8::readForKernel(const Host &host, Value value) {
  Attribute splat = getSplat(host, value);
  std::optional<Pointwise> given =
      splat ? std::nullopt : host.getPointwise(value);
  if (!splat && !given)
    return std::nullopt;

  Pointwise wide;
  SmallVector<Attribute> constants;
  SmallVector<Type> types;
  for (const Pointwise::Input &input :
       given ? ArrayRef(given->inputs) : ArrayRef<Pointwise::Input>()) {
    if (constants.emplace_back(getSplat(host, input.value)))
      continue;
    Type type = getElementTypeOrSelf(input.value);
    if (!isKernelElement(type))
      return std::nullopt;
    wide.inputs.push_back(input);
    types.push_back(isHalf(type) ? Float32Type::get(type.getContext()) : type);
  }

  auto body = [&](ImplicitLocOpBuilder &b, ValueRange inputs) {
    Widener widener(b);
    if (splat)
      return SmallVector<Value>{widener.materialize(splat)};
    Block &block = given->formula->getBlock();
    auto next = inputs.begin();
    for (auto [argument, constant] :
         llvm::zip_equal(block.getArguments(), constants))
      widener.values[argument] = constant ? OpFoldResult(constant) : *next++;
    for (Operation &op : block)
      widener.visit(op);
    return SmallVector<Value>{widener.get(given->formula->getResults()[0])};
  };
  wide.formula = std::make_unique<Formula>(value.getLoc(), types, body);
  if (!wide.formula->getResults().front())
    return std::nullopt;
  return wide;
}
