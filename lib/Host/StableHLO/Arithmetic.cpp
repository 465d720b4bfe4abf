// Reads StableHLO's elementwise ops, broadcasts and reductions as arithmetic.

#include "StableHLO.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

static bool isMask(Type type) { return type.isSignlessInteger(1); }

static Value makeFloat(ImplicitLocOpBuilder &b, Type type, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
}

static Value makeOp(ImplicitLocOpBuilder &b, StringRef name, ValueRange in) {
  return static_cast<OpBuilder &>(b)
      .create(b.getLoc(), b.getStringAttr(name), in, in.back().getType())
      ->getResult(0);
}

static Value buildConvert(ImplicitLocOpBuilder &b, Value x, Type to) {
  Type from = x.getType();
  if (from == to)
    return x;
  if (from.isSignlessInteger() && to.isSignlessInteger() && !isMask(to)) {
    if (isMask(from))
      return arith::ExtUIOp::create(b, to, x);
    return from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth()
               ? Value(arith::ExtSIOp::create(b, to, x))
               : arith::TruncIOp::create(b, to, x);
  }
  if (!isa<FloatType>(to))
    return nullptr;
  if (isMask(from))
    return arith::UIToFPOp::create(b, to, x);
  if (from.isSignlessInteger())
    return arith::SIToFPOp::create(b, to, x);
  if (!isa<FloatType>(from))
    return nullptr;
  if (from.getIntOrFloatBitWidth() == to.getIntOrFloatBitWidth())
    x = arith::ExtFOp::create(b, b.getF32Type(), x);
  if (x.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, to, x);
  return arith::TruncFOp::create(b, to, x);
}

static Value buildCompare(ImplicitLocOpBuilder &b, Operation *op,
                          ValueRange in) {
  using P = arith::CmpFPredicate;
  std::string direction = hlo::getText(op, "comparison_direction");
  if (!isa<FloatType>(in[0].getType())) {
    std::string name = StringRef(direction).rtrim('>').take_back(2).lower();
    auto predicate = arith::symbolizeCmpIPredicate(
        name == "eq" || name == "ne" ? name : "s" + name);
    if (!predicate || !in[0].getType().isSignlessInteger() ||
        isMask(in[0].getType()))
      return nullptr;
    return arith::CmpIOp::create(b, *predicate, in[0], in[1]);
  }
  auto predicate = llvm::StringSwitch<std::optional<P>>(
                       StringRef(direction).rtrim('>').take_back(2))
                       .Case("EQ", P::OEQ)
                       .Case("NE", P::UNE)
                       .Case("LT", P::OLT)
                       .Case("LE", P::OLE)
                       .Case("GT", P::OGT)
                       .Case("GE", P::OGE)
                       .Default(std::nullopt);
  if (!predicate ||
      StringRef(hlo::getText(op, "compare_type")).contains("TOTALORDER"))
    return nullptr;
  return arith::CmpFOp::create(b, *predicate, in[0], in[1]);
}

static Value buildUnary(ImplicitLocOpBuilder &b, StringRef name, Value x) {
  if (name == "square")
    return arith::MulFOp::create(b, x, x);
  // XLA expands it so, and rounds each step to the operand's type.
  if (name == "logistic") {
    Value one = makeFloat(b, x.getType(), 1),
          power = makeOp(b, "math.exp", makeOp(b, "arith.negf", x));
    return arith::DivFOp::create(b, one, arith::AddFOp::create(b, one, power));
  }
  StringRef target = llvm::StringSwitch<StringRef>(name)
                         .Case("negate", "arith.negf")
                         .Case("abs", "math.absf")
                         .Case("exponential", "math.exp")
                         .Case("exponential_minus_one", "math.expm1")
                         .Case("log", "math.log")
                         .Case("log_plus_one", "math.log1p")
                         .Case("tanh", "math.tanh")
                         .Case("erf", "math.erf")
                         .Case("erfc", "math.erfc")
                         .Case("sqrt", "math.sqrt")
                         .Case("rsqrt", "math.rsqrt")
                         .Default("");
  return target.empty() ? nullptr : makeOp(b, target, x);
}

static Value buildBinary(ImplicitLocOpBuilder &b, StringRef name,
                         ValueRange in) {
  llvm::StringSwitch<StringRef> names(name);
  if (isMask(in[0].getType()))
    names.Case("and", "arith.andi")
        .Case("or", "arith.ori")
        .Case("xor", "arith.xori");
  else if (isa<FloatType>(in[0].getType()))
    names.Case("add", "arith.addf")
        .Case("subtract", "arith.subf")
        .Case("multiply", "arith.mulf")
        .Case("divide", "arith.divf")
        .Case("maximum", "arith.maximumf")
        .Case("minimum", "arith.minimumf")
        .Case("power", "math.powf");
  else if (in[0].getType().isSignlessInteger())
    names.Case("add", "arith.addi").Case("subtract", "arith.subi");
  StringRef target = names.Default("");
  return target.empty() ? nullptr : makeOp(b, target, in);
}

/// One element of the result of `op`; null if it has no arithmetic here.
static Value buildElement(ImplicitLocOpBuilder &b, Operation *op,
                          ValueRange in) {
  StringRef name = op->getName().stripDialect();
  Type type = in.back().getType();
  bool isFloat = isa<FloatType>(type);
  if (in.size() == 1) {
    if (name.ends_with("broadcast_in_dim"))
      return in[0];
    if (name == "convert")
      return buildConvert(b, in[0], getElementTypeOrSelf(op->getResult(0)));
    if (name == "not" && isMask(type))
      return arith::XOrIOp::create(
          b, in[0], arith::ConstantOp::create(b, b.getBoolAttr(true)));
    return isFloat ? buildUnary(b, name, in[0]) : nullptr;
  }
  if (in.size() > 3 || in[in.size() - 2].getType() != type)
    return nullptr;
  if (in.size() == 2)
    return name == "compare" ? buildCompare(b, op, in)
                             : buildBinary(b, name, in);
  if (name == "select" && isMask(in[0].getType()))
    return arith::SelectOp::create(b, in[0], in[1], in[2]);
  if (name == "clamp" && isFloat && in[0].getType() == type)
    return arith::MinimumFOp::create(
        b, arith::MaximumFOp::create(b, in[1], in[0]), in[2]);
  return nullptr;
}

/// Whether `input` runs along `axes` of `result`, or is repeated along them.
static bool fits(const Pointwise::Input &input, RankedTensorType result) {
  return llvm::equal(input.axes, typeOf(input.value).getShape(),
                     [&](int64_t axis, int64_t size) {
                       return axis >= 0 && axis < result.getRank() &&
                              (size == 1 || size == result.getDimSize(axis));
                     });
}

std::optional<Pointwise> hlo::readPointwise(Value value) {
  Operation *op = value.getDefiningOp();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!op || !type || op->getNumOperands() == 0 || op->getNumResults() != 1)
    return std::nullopt;
  OpKind kind = getHost().getKind(op);
  bool isBroadcast = kind == OpKind::Broadcast;
  if (!isBroadcast && kind != OpKind::Elementwise &&
      kind != OpKind::Exponential)
    return std::nullopt;

  Pointwise pointwise;
  SmallVector<Type> elements;
  for (Value operand :
       op->getOperands().take_front(isBroadcast ? 1 : op->getNumOperands())) {
    auto input = dyn_cast<RankedTensorType>(operand.getType());
    if (!input)
      return std::nullopt;
    pointwise.inputs.push_back(
        {operand, isBroadcast
                      ? getIntegers(op, "broadcast_dimensions")
                      : llvm::to_vector<4>(llvm::seq(input.getRank()))});
    if (!fits(pointwise.inputs.back(), type))
      return std::nullopt;
    elements.push_back(input.getElementType());
  }
  pointwise.formula = std::make_unique<Formula>(
      op->getLoc(), elements, [&](ImplicitLocOpBuilder &b, ValueRange in) {
        return SmallVector<Value>{buildElement(b, op, in)};
      });
  Value element = pointwise.formula->getResults().front();
  if (!element || element.getType() != type.getElementType())
    return std::nullopt;
  return pointwise;
}

std::optional<Reduction> hlo::readReduction(Value value) {
  Operation *op = value.getDefiningOp();
  if (getName(op) != "reduce" || op->getNumOperands() != 2 ||
      op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return std::nullopt;
  auto source = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  auto start = dyn_cast_if_present<DenseFPElementsAttr>(
      getHost().getConstant(op->getOperand(1)));
  Block &body = op->getRegion(0).front();
  if (!source || !start || !start.isSplat() ||
      source.getElementType() != getElementTypeOrSelf(value) ||
      body.getNumArguments() != 2 || body.getOperations().size() != 2 ||
      !llvm::equal(body.front().getOperands(), body.getArguments()) ||
      !llvm::equal(body.back().getOperands(), body.front().getResults()))
    return std::nullopt;

  Axes axes = getIntegers(op, "dimensions");
  llvm::sort(axes);
  if (llvm::unique(axes) != axes.end() ||
      (!axes.empty() && (axes.front() < 0 || axes.back() >= source.getRank())))
    return std::nullopt;
  auto neutral = start.getSplatValue<APFloat>();
  StringRef name = getName(&body.front());
  if (name == "add" && neutral.isZero())
    return Reduction{ReduceKind::Sum, op->getOperand(0), axes};
  if (name == "maximum" && neutral.isNegInfinity())
    return Reduction{ReduceKind::Max, op->getOperand(0), axes};
  return std::nullopt;
}
