// Reads elementwise ops, broadcasts and reductions, for fusion.

#include "Forms.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

static bool isArithmetic(Operation &op) {
  return llvm::is_contained({"arith", "math"},
                            op.getName().getDialectNamespace());
}

/// An arith or math op on whole tensors.
static std::optional<Pointwise> readMappable(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !isArithmetic(*op) || !op->hasTrait<OpTrait::Elementwise>() ||
      op->getNumResults() != 1 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return std::nullopt;
  Pointwise found;
  SmallVector<Type> types;
  for (Value operand : op->getOperands()) {
    found.inputs.push_back(
        {operand, llvm::to_vector<4>(llvm::seq(typeOf(operand).getRank()))});
    types.push_back(getElementTypeOrSelf(operand));
  }
  found.formula = std::make_unique<Formula>(
      op->getLoc(), types, [&](ImplicitLocOpBuilder &b, ValueRange in) {
        Operation *scalar = b.clone(*op);
        scalar->setOperands(in);
        scalar->getResult(0).setType(getElementTypeOrSelf(value));
        return SmallVector<Value>{scalar->getResult(0)};
      });
  return found;
}

/// The constants that the body uses, apart from its own. Nothing if it holds
/// other than arithmetic, or uses other outer values.
static std::optional<SmallVector<Value>> getOuterConstants(LinalgOp op) {
  SmallVector<Value> constants;
  Block &body = *op.getBlock();
  for (Operation &inner : body) {
    if (&inner != &body.back() && !isArithmetic(inner))
      return std::nullopt;
    for (Value operand : inner.getOperands()) {
      if (operand.getParentBlock() == &body)
        continue;
      if (!getSplat(operand))
        return std::nullopt;
      constants.push_back(operand);
    }
  }
  return constants;
}

/// The value of a float or a signed integer constant.
static std::optional<double> getNumber(Value value) {
  if (FloatAttr number; matchPattern(value, m_Constant(&number)))
    return number.getValueAsDouble();
  std::optional<int64_t> integer = getConstantIntValue(value);
  return integer ? std::optional<double>(*integer) : std::nullopt;
}

/// torch-mlir converts each Python number where it is used, and calls pow for a
/// square or a cube, which PyTorch multiplies out. Null if `op` is neither.
static Value simplify(ImplicitLocOpBuilder &b, Operation *op) {
  std::optional<double> last = op->getNumOperands() > 0
                                   ? getNumber(op->getOperands().back())
                                   : std::nullopt;
  if (!last)
    return nullptr;
  if (isa<arith::TruncFOp, arith::ExtFOp, arith::SIToFPOp>(op) &&
      !op->getAttr("roundingmode"))
    return arith::ConstantOp::create(
        b, b.getFloatAttr(op->getResult(0).getType(), *last));
  if (!isa<math::PowFOp, math::FPowIOp>(op) ||
      (*last != 1 && *last != 2 && *last != 3))
    return nullptr;
  Value power = op->getOperand(0);
  for (int i = 1; i < int(*last); ++i)
    power = arith::MulFOp::create(b, power, op->getOperand(0));
  return power;
}

std::optional<Pointwise> lin::readPointwise(Value value) {
  LinalgOp op = asStructured(value.getDefiningOp());
  if (!op)
    return readMappable(value);
  std::optional<SmallVector<Value>> constants = getOuterConstants(op);
  if (!constants || op->getNumResults() != 1 ||
      !getResultAxes(op, *op.getDpsInitOperand(0)))
    return std::nullopt;

  Pointwise found;
  SmallVector<Value> arguments;
  SmallVector<std::pair<Value, TypedAttr>> known;
  for (Value constant : *constants)
    known.emplace_back(constant, getSplat(constant));
  for (auto [operand, argument] :
       llvm::zip(op->getOpOperands(), op.getBlock()->getArguments())) {
    if (argument.use_empty())
      continue;
    if (TypedAttr splat = getSplat(operand.get())) {
      known.emplace_back(argument, splat);
      continue;
    }
    std::optional<Axes> axes = getResultAxes(op, operand);
    if (!axes || !isa<RankedTensorType>(operand.get().getType()))
      return std::nullopt;
    int64_t last = 0, rank = typeOf(value).getRank();
    for (auto [i, axis] : llvm::enumerate(*axes))
      last = axis = axis != kNoAxis ? axis : std::min(last + (i > 0), rank - 1);
    found.inputs.push_back({operand.get(), *axes});
    arguments.push_back(argument);
  }

  found.formula = std::make_unique<Formula>(
      op.getLoc(), ValueRange(arguments).getTypes(),
      [&](ImplicitLocOpBuilder &b, ValueRange in) {
        IRMapping mapping;
        mapping.map(arguments, in);
        for (auto [scalar, constant] : known)
          if (!mapping.contains(scalar))
            mapping.map(scalar,
                        arith::ConstantOp::create(b, constant).getResult());
        for (Operation &inner : op.getBlock()->without_terminator())
          if (Value simpler = simplify(b, b.clone(inner, mapping)))
            mapping.map(inner.getResult(0), simpler);
        return SmallVector<Value>{
            mapping.lookup(op.getBlock()->back().getOperand(0))};
      });
  for (Operation &inner :
       llvm::make_early_inc_range(llvm::reverse(found.formula->getBlock())))
    if (inner.use_empty() &&
        found.formula->getResults().front().getDefiningOp() != &inner)
      inner.erase();
  return found;
}

std::optional<Reduction> lin::readReduction(Value value) {
  LinalgOp op = asStructured(value.getDefiningOp());
  if (!op || op->getNumOperands() != 2 || op.getNumDpsInputs() != 1 ||
      op.getNumReductionLoops() == 0 || !llvm::hasNItems(*op.getBlock(), 2))
    return std::nullopt;
  Block &body = *op.getBlock();
  Operation *combine = getYielded(op);
  if (!isa_and_present<arith::AddFOp, arith::MaximumFOp>(combine) ||
      !std::is_permutation(body.args_begin(), body.args_end(),
                           combine->operand_begin(),
                           [](Value a, Value b) { return a == b; }))
    return std::nullopt;
  bool isSum = isa<arith::AddFOp>(combine);
  TypedAttr start = getSplat(op->getOperand(1));
  std::optional<Axes> from = getLoops(op, op->getOpOperand(0)),
                      to = getLoops(op, op->getOpOperand(1));
  if (!start || !from || !to || from->size() != op.getNumLoops() ||
      llvm::is_contained(*from, kNoAxis) ||
      !(isSum ? startsAtZero(op->getOperand(1))
              : matchPattern(start, m_NegInfFloat())))
    return std::nullopt;

  Reduction found{
      isSum ? ReduceKind::Sum : ReduceKind::Max, op->getOperand(0), {}};
  Axes dropped, kept;
  for (auto [axis, loop] : llvm::enumerate(*from)) {
    bool stays = llvm::is_contained(*to, loop);
    kept.push_back(stays ? loop : kNoAxis);
    stays ? dropped.push_back(loop) : found.axes.push_back(axis);
  }
  return *to == dropped || *to == kept ? std::optional(found) : std::nullopt;
}
