// The ops' builders and verifiers.

#include "fp8/Dialect/FP8/IR/Layout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

#define GET_OP_CLASSES
#include "fp8/Dialect/FP8/IR/FP8Ops.cpp.inc"

static LogicalResult verifyGroups(Operation *op, Value matrix, Value groups) {
  if (!groups ||
      (typeOf(matrix).getRank() == 2 && typeOf(groups).getDimSize(0) > 0))
    return success();
  return op->emitOpError() << "expects a known number of groups, at least 1, "
                              "in a matrix of rank 2, but got "
                           << groups.getType() << " and " << matrix.getType();
}

static LogicalResult verifyBlock(Operation *op, Value matrix,
                                 DenseI64ArrayAttr block) {
  int64_t rank = cast<ShapedType>(matrix.getType()).getRank();
  if (block) {
    if (block.size() != rank ||
        llvm::any_of(block.asArrayRef(), [](int64_t n) { return n < 0; }))
      return op->emitOpError()
             << "expects a block of " << rank
             << " extents that are 0 or more, but got " << block;
    if (rank == 3 && block[0] != 1)
      return op->emitOpError()
             << "expects the extent 1 on the batch axis, but got " << block[0];
    if (rank == 2 && BlockShape::get(block).isPerTensor())
      return op->emitOpError()
             << "expects no block for a scale that serves the whole matrix";
  }
  return success();
}

static LogicalResult verifyScales(Operation *op, Value scales,
                                  DenseI64ArrayAttr block,
                                  RankedTensorType expected) {
  if (auto dot = dyn_cast<DotOp>(op); dot && dot.hasDepthFirst(block)) {
    SmallVector<int64_t> shape(expected.getShape());
    std::swap(shape.end()[-2], shape.end()[-1]);
    expected = expected.clone(shape);
  }
  if (scales.getType() != expected)
    return op->emitOpError() << "expects one scale for each block, as in "
                             << expected << ", but got " << scales.getType();
  return success();
}

/// Checks that `scales` has one element for each `block` of `matrix`.
static LogicalResult verifyBlocks(Operation *op, Value matrix,
                                  DenseI64ArrayAttr block, Value scales,
                                  Value groups = {}) {
  if (failed(verifyBlock(op, matrix, block)) ||
      failed(verifyGroups(op, matrix, groups)))
    return failure();
  return verifyScales(op, scales, block,
                      getScaleType(matrix.getType(), block,
                                   getElementTypeOrSelf(scales), groups));
}

LogicalResult AmaxOp::verify() {
  return verifyBlocks(*this, getInput(), getBlockAttr(), getResult(),
                      getGroups());
}

LogicalResult QuantizeOp::verify() {
  return verifyBlocks(*this, getInput(), getBlockAttr(), getScale(),
                      getGroups());
}

LogicalResult DequantizeOp::verify() {
  return verifyBlocks(*this, getInput(), getBlockAttr(), getScaleInv(),
                      getGroups());
}

LogicalResult ScaleOp::verify() {
  StringRef rule = stringifyScaleRule(getRule());
  bool isStored = getRule() == ScaleRule::Stored,
       isRatio = getRule() == ScaleRule::Ratio;
  if (getAmax() && (!isStored || getAmax().getType() != getInput().getType()))
    return emitOpError("expects a second operand only under the rule stored, "
                       "and of the first one's type");
  if (getLimit() &&
      (!getAmax() || !getLimit()->isNormal() || getLimit()->isNegative()))
    return emitOpError("expects a limit to be positive and finite, and to come "
                       "with an amax");
  bool onlyReads = isStored && !getAmax();
  if (onlyReads == getTarget().has_value())
    return emitOpError() << "expects " << (onlyReads ? "no" : "a")
                         << " target under the rule " << rule;
  if (getTarget() && (!getTarget()->isNormal() || getTarget()->isNegative()))
    return emitOpError() << "expects a positive, finite target, but got "
                         << getTargetAttr();
  if (!isRatio && (getEpsilon() || (getPow2() && !getAmax())))
    return emitOpError() << "expects no epsilon or pow2 under the rule "
                         << rule;
  if (getEpsilon() && (!getEpsilon()->isFinite() || getEpsilon()->isNegative()))
    return emitOpError()
           << "expects a finite epsilon that is not negative, but got "
           << getEpsilonAttr();
  Type element = getScaleInv().getType().getElementType();
  if (element.isF32() != (isStored || isRatio))
    return emitOpError() << "expects inverse scales of type "
                         << (element.isF32() ? "f8E8M0FNU" : "f32")
                         << " under the rule " << rule << ", but got "
                         << element;
  return success();
}

static RankedTensorType getTransposedType(Value matrix, Value groups = {},
                                          int64_t slot = 0) {
  auto type = cast<RankedTensorType>(matrix.getType());
  SmallVector<int64_t> shape(type.getShape());
  if (groups && !type.isDynamicDim(0))
    shape[0] = slot * countGroupedBlocks(shape[0], slot, groups);
  std::swap(shape.end()[-2], shape.end()[-1]);
  return type.clone(shape);
}

void TransposeOp::build(OpBuilder &builder, OperationState &state,
                        Value input) {
  build(builder, state, getTransposedType(input), input, Value(),
        IntegerAttr());
}

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        Value groups, int64_t slot) {
  build(builder, state, getTransposedType(input, groups, slot), input, groups,
        builder.getI64IntegerAttr(slot));
}

LogicalResult TransposeOp::verify() {
  uint64_t slot = getSlot().value_or(0);
  if (failed(verifyGroups(*this, getInput(), getGroups())))
    return failure();
  if (getGroups() ? slot < 2 || slot > 128 || !llvm::isPowerOf2_64(slot) ||
                        !findFormat(getType().getElementType())
                  : getSlot().has_value())
    return emitOpError("expects groups to come with codes and a slot, a power "
                       "of two from 2 to 128");
  if (Type expected = getTransposedType(getInput(), getGroups(), slot);
      getType() != expected)
    return emitOpError() << "expects the result " << expected << ", but got "
                         << getType();
  return success();
}

static RankedTensorType getPaddedType(Value codes) {
  SmallVector<int64_t> shape(typeOf(codes).getShape());
  if (!ShapedType::isDynamic(shape.back()))
    shape.back() = llvm::alignTo(shape.back(), PadOp::kMultiple);
  return typeOf(codes).clone(shape);
}

void PadOp::build(OpBuilder &builder, OperationState &state, Value input) {
  build(builder, state, getPaddedType(input), input);
}

LogicalResult PadOp::verify() {
  if (Type expected = getPaddedType(getInput()); getType() != expected)
    return emitOpError() << "expects the result " << expected << ", but got "
                         << getType();
  return success();
}

/// The scales of an operand whose K is groups of columns.
static LogicalResult verifyColumnGroups(DotOp dot, Value codes,
                                        DenseI64ArrayAttr block, Value scales) {
  if (failed(verifyBlock(dot, codes, block)))
    return failure();
  int64_t length = BlockShape::get(block).cols,
          depth = typeOf(codes).getDimSize(1);
  if (length == 1 ||
      (!ShapedType::isDynamic(depth) && depth % getSlot(length) != 0))
    return dot.emitOpError("expects groups along K to lie in whole slots");
  Type element = getElementTypeOrSelf(scales);
  SmallVector<int64_t> shape{1, 1};
  if (block)
    shape.assign(getScaleType(codes.getType(), block, element).getShape());
  if (length == BlockShape::kWhole)
    shape[1] = countGroupedBlocks(depth, length, dot.getGroups());
  return verifyScales(dot, scales, block,
                      RankedTensorType::get(shape, element));
}

static LogicalResult verifyOperandScales(DotOp dot, Value codes,
                                         DenseI64ArrayAttr block,
                                         Value scales) {
  if (dot.hasGroupedDepth())
    return verifyColumnGroups(dot, codes, block, scales);
  return verifyBlocks(dot, codes, block, scales,
                      typeOf(codes).getRank() == 2 ? dot.getGroups() : Value());
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape(),
                    rhs = getRhs().getType().getShape();
  if (failed(verifyGroups(*this, getLhs(), getGroups())))
    return failure();
  ArrayRef<int64_t> batch =
      hasGroupedRows() ? getGroups().getType().getShape() : lhs.drop_back(2);
  if (batch != rhs.drop_back(2) || lhs.back() != rhs.back())
    return emitOpError() << "expects operands that agree in their batch axis "
                            "and their last axis, but got "
                         << getLhs().getType() << " and " << getRhs().getType();
  SmallVector<int64_t> shape(lhs);
  shape.back() = rhs.end()[-2];
  if (hasGroupedDepth())
    shape.insert(shape.begin(), getGroups().getType().getDimSize(0));
  if (Type expected = getType().clone(shape); getType() != expected)
    return emitOpError() << "expects the result " << expected << ", but got "
                         << getType();
  if (failed(verifyOperandScales(*this, getLhs(), getLhsBlockAttr(),
                                 getLhsScaleInv())) ||
      failed(verifyOperandScales(*this, getRhs(), getRhsBlockAttr(),
                                 getRhsScaleInv())))
    return failure();
  int64_t lhsLength = BlockShape::get(getLhsBlockAttr()).cols,
          rhsLength = BlockShape::get(getRhsBlockAttr()).cols;
  if (lhsLength != rhsLength)
    return emitOpError()
           << "expects blocks of one length along the last axis, but got "
           << lhsLength << " and " << rhsLength;
  return success();
}

LogicalResult UpdateScaleOp::verify() {
  RankedTensorType history = getHistory().getType();
  Type expected = history.clone(
      {getScale().getType().getDimSize(0), getUpdate().getHistoryLen()});
  if (history != expected)
    return emitOpError() << "expects a history for each slot, as in "
                         << expected << ", but got " << history;
  return success();
}

/// Checks that `count` of `total` things are all of them, or one indexed part.
static LogicalResult verifyAccess(Operation *op, int64_t count, Value index,
                                  int64_t total, const Twine &things) {
  if (index ? count > 0 && total > 0 && total % count == 0 : count == total)
    return success();
  return op->emitOpError()
         << "expects " << things
         << ", or with an index an equal part of them, but got " << count;
}

static LogicalResult verifyAccess(Operation *op, SlotAttr slot, Value index,
                                  ShapedType values) {
  return verifyAccess(op, values.getNumElements(), index, slot.getCount(),
                      "the slot's " + Twine(slot.getCount()) + " states");
}

LogicalResult ReadScaleOp::verify() {
  return verifyAccess(*this, getSlot(), getIndex(), getType());
}

LogicalResult RecordAmaxOp::verify() {
  return verifyAccess(*this, getSlot(), getIndex(), getAmax().getType());
}

LogicalResult ObserveOp::verify() {
  RankedTensorType type = getInput().getType();
  if (getByBatch() && (type.getRank() != 3 || type.getDimSize(0) < 1))
    return emitOpError() << "expects a batch axis of a known size, but got "
                         << type;
  if (failed(verifyBlocks(*this, getCodes(), getBlockAttr(), getScaleInv(),
                          getGroups())))
    return failure();
  return verifyAccess(*this, getNumObserved(), getIndex(), getSites().size(),
                      "a matrix for each of " + Twine(getSites().size()) +
                          " sites");
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getInput().getType().getShape(),
                    to = getType().getShape();
  if (from.empty() || llvm::equal(from, to, [](int64_t a, int64_t b) {
        return a == 1 || a == b;
      }))
    return success();
  return emitOpError() << "expects a scalar, or axes that have the result's "
                          "size or 1, but got "
                       << getInput().getType();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyBlocks(*this, getInput(), getBlockAttr(), getResult())))
    return failure();
  auto [rows, cols] = BlockShape::get(getBlockAttr());
  if ((rows == 1 && cols == BlockShape::kWhole) ||
      (getKind() == ReduceKind::Sum && cols == 1 && rows <= 128 &&
       llvm::isPowerOf2_64(rows)))
    return success();
  return emitOpError() << "expects a whole row or, for a sum, a power of two "
                          "up to 128 of one column, but got "
                       << getBlockAttr();
}

bool fp8::isKernelArithmetic(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::ConstantOp>(op)) {
    auto tensor = dyn_cast<ShapedType>(op->getResultTypes()[0]);
    return (!tensor || tensor.getRank() == 0) &&
           (to.isF32() || to.isInteger(1));
  }
  if (op->getNumOperands() == 0)
    return false;
  Type from = getElementTypeOrSelf(op->getOperands().back());
  auto isHalf = [](Type type) { return type.isBF16() || type.isF16(); };
  return llvm::StringSwitch<bool>(op->getName().getStringRef())
      .Cases({"arith.addf", "arith.subf", "arith.mulf", "arith.divf",
              "arith.negf", "arith.maximumf", "arith.minimumf", "arith.cmpf",
              "math.absf", "math.sqrt", "math.exp", "math.expm1", "math.log",
              "math.log1p", "math.tanh", "math.erf", "math.erfc", "math.rsqrt"},
             from.isF32())
      .Case("arith.select", from.isF32() || from.isInteger(1))
      .Cases({"arith.andi", "arith.ori", "arith.xori"}, from.isInteger(1))
      .Case("arith.extf", isHalf(from) && to.isF32())
      .Case("arith.truncf",
            from.isF32() && isHalf(to) && !op->getAttr("roundingmode"))
      .Case("arith.uitofp", from.isInteger(1) && to.isF32())
      .Case("arith.extui", from.isInteger(1) && to.isInteger(8))
      .Case("arith.trunci", from.isInteger(8) && to.isInteger(1))
      .Default(false);
}

/// Stochastic rounding works on the bits of f32s. Fusion takes no such op.
static bool isBitArithmetic(Operation *op) {
  auto isInteger = [](Type type) {
    return getElementTypeOrSelf(type).isSignlessInteger(32);
  };
  if (isa<arith::BitcastOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() == 32;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto tensor = dyn_cast<RankedTensorType>(constant.getType());
    return tensor && tensor.getRank() == 0 && isInteger(tensor);
  }
  return isa<arith::AddIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::ShRUIOp, arith::MinSIOp>(op) &&
         isInteger(op->getOperands().back().getType());
}

KernelOp::Part KernelOp::getPart(unsigned operand) {
  for (ArrayRef<int64_t> rest = getParts().value_or(ArrayRef<int64_t>());
       rest.size() >= 4; rest = rest.drop_front(4))
    if (rest[0] == operand)
      return {rest[1], rest[2], rest[3]};
  return {};
}

/// The type of the part that a body takes; null if there is no such part.
static Type getPartType(Value whole, KernelOp::Part part) {
  if (part.count == 1)
    return part.index == 0 ? whole.getType() : nullptr;
  SmallVector<int64_t> shape(typeOf(whole).getShape());
  if (size_t(part.axis) >= shape.size() || part.index < 0 ||
      part.index >= part.count || shape[part.axis] < 1 ||
      shape[part.axis] % part.count != 0)
    return nullptr;
  shape[part.axis] /= part.count;
  return typeOf(whole).clone(shape);
}

LogicalResult KernelOp::verifyRegions() {
  Block &body = getRegion().front();
  SmallVector<Type> types;
  for (auto [index, input] : llvm::enumerate(getInputs()))
    types.push_back(getPartType(input, getPart(index)));
  if (!llvm::equal(body.getArgumentTypes(), types))
    return emitOpError("expects a body that takes the operands' types");
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getOperandTypes() != getResultTypes())
    return emitOpError("expects a body that yields the results' types");
  for (Operation &op : body.without_terminator())
    if (!isa<AmaxOp, ScaleOp, QuantizeOp, TransposeOp, PadOp, DotOp,
             UpdateScaleOp, DequantizeOp, BroadcastOp, ReduceOp>(op) &&
        !Scores::get(&op) && !isKernelArithmetic(&op) && !isBitArithmetic(&op))
      return op.emitOpError("cannot be in a kernel");
  return success();
}
