#include "Forms.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

LinalgOp lin::asStructured(Operation *op) {
  auto structured = dyn_cast_if_present<LinalgOp>(op);
  return structured && op->getNumResults() > 0 &&
                 structured.hasPureTensorSemantics()
             ? structured
             : nullptr;
}

std::optional<Axes> lin::getLoops(LinalgOp op, OpOperand &operand) {
  Axes loops;
  for (auto [index, size] :
       llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                       op.getShape(&operand))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop && !llvm::is_contained(loops, loop.getPosition()))
      loops.push_back(loop.getPosition());
    else if (size == 1 && index == 0)
      loops.push_back(kNoAxis);
    else
      return std::nullopt;
  }
  return loops;
}

std::optional<Axes> lin::getResultAxes(LinalgOp op, OpOperand &operand) {
  std::optional<Axes> axes = getLoops(op, operand),
                      result = getLoops(op, *op.getDpsInitOperand(0));
  if (!axes || !result ||
      result->size() - llvm::count(*result, kNoAxis) != op.getNumLoops())
    return std::nullopt;
  for (int64_t &axis : *axes)
    if (axis != kNoAxis)
      axis = indexOf(*result, axis);
  return axes;
}

bool lin::isIdentity(ArrayRef<int64_t> axes, Value result) {
  return llvm::equal(axes, llvm::seq(typeOf(result).getRank()),
                     [&](int64_t own, int64_t axis) {
                       return own == axis ||
                              (own == kNoAxis &&
                               typeOf(result).getDimSize(axis) == 1);
                     });
}

Operation *lin::getYielded(LinalgOp op) {
  Operation &yield = op.getBlock()->back();
  return yield.getNumOperands() == 1 ? yield.getOperand(0).getDefiningOp()
                                     : nullptr;
}

std::optional<Copy> lin::readCopy(Value value) {
  LinalgOp op = asStructured(value.getDefiningOp());
  if (!op || op->getNumResults() != 1 || op.getNumDpsInputs() != 1 ||
      !isa<RankedTensorType>(op->getOperand(0).getType()) ||
      !llvm::hasSingleElement(*op.getBlock()) ||
      op.getBlock()->back().getOperand(0) != op.getBlock()->getArgument(0))
    return std::nullopt;
  std::optional<Axes> axes = getResultAxes(op, op->getOpOperand(0));
  return axes ? std::optional(Copy{op->getOperand(0), *axes}) : std::nullopt;
}

Value lin::getConverted(Value value) {
  Operation *op = value.getDefiningOp(), *convert = op;
  if (!isa<RankedTensorType>(value.getType()))
    return nullptr;
  if (LinalgOp structured = asStructured(op)) {
    convert = getYielded(structured);
    std::optional<Axes> axes = getResultAxes(structured, op->getOpOperand(0));
    if (!convert || convert->getNumOperands() != 1 ||
        convert->getOperand(0) != structured.getBlock()->getArgument(0) ||
        !llvm::hasNItems(*structured.getBlock(), 2) || !axes ||
        !isIdentity(*axes, value))
      return nullptr;
  }
  auto rounding = dyn_cast_if_present<arith::TruncFOp>(convert);
  if (rounding ? bool(rounding.getRoundingmode())
               : !isa_and_present<arith::ExtFOp>(convert))
    return nullptr;
  auto from = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  return from && from.getShape() == typeOf(value).getShape() ? op->getOperand(0)
                                                             : nullptr;
}

TypedAttr lin::getSplat(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (TypedAttr constant; matchPattern(value, m_Constant(&constant))) {
      if (auto splat = dyn_cast<SplatElementsAttr>(constant))
        return dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());
      return isa<FloatAttr, IntegerAttr>(constant) ? constant : nullptr;
    }
    if (!isa<linalg::FillOp, tensor::SplatOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) &&
        !readCopy(value))
      break;
    if (getElementTypeOrSelf(op->getOperand(0)) != getElementTypeOrSelf(value))
      break;
    value = op->getOperand(0);
  }
  return nullptr;
}

bool lin::startsAtZero(Value init) {
  TypedAttr splat = getSplat(init);
  return splat && (matchPattern(splat, m_AnyZeroFloat()) ||
                   matchPattern(splat, m_Zero()));
}

/// Linalg's own matcher looks through any op with one operand, even an exp.
static Value skipCasts(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp,
                         arith::ExtUIOp, arith::SIToFPOp, arith::UIToFPOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// What `op` combines with `known`, casts aside; null if it does not use it.
static Value getOther(Operation *op, Value known) {
  for (unsigned side : {0, 1})
    if (skipCasts(op->getOperand(side)) == known)
      return skipCasts(op->getOperand(1 - side));
  return nullptr;
}

bool lin::isMultiplyAdd(LinalgOp op) {
  if (op->getNumResults() != 1 || op.getNumDpsInputs() != 2 ||
      op.getNumReductionLoops() == 0 ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isa<RankedTensorType>(type) &&
               getElementTypeOrSelf(type).isIntOrFloat();
      }))
    return false;
  Block &body = *op.getBlock();
  Operation *add = skipCasts(body.back().getOperand(0)).getDefiningOp();
  Value term = isa_and_present<arith::AddFOp, arith::AddIOp>(add)
                   ? getOther(add, body.getArgument(2))
                   : nullptr;
  Operation *multiply = term ? term.getDefiningOp() : nullptr;
  return isa_and_present<arith::MulFOp, arith::MulIOp>(multiply) &&
         getOther(multiply, body.getArgument(0)) == body.getArgument(1) &&
         !op.hasIndexSemantics();
}

bool lin::hasEncoding(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    return cast<RankedTensorType>(type).getEncoding();
  });
}

std::optional<Einsum> Einsum::read(LinalgOp op) {
  if (!isMultiplyAdd(op) || hasEncoding(op))
    return std::nullopt;
  Einsum einsum{{op->getOperand(0), op->getOperand(1)}, {}};
  for (auto [loops, operand] :
       llvm::zip_equal(einsum.loops, op->getOpOperands())) {
    std::optional<Axes> found = getLoops(op, operand);
    if (!found)
      return std::nullopt;
    loops = *found;
  }
  for (int64_t loop : llvm::seq<int64_t>(op.getNumLoops()))
    if (einsum.has(0, loop) + einsum.has(1, loop) + einsum.has(2, loop) < 2)
      return std::nullopt;
  return einsum;
}

Axes Einsum::getOrder() const {
  Axes order;
  for (int64_t loop : loops[2])
    if (has(0, loop) && has(1, loop))
      order.push_back(loop);
  for (unsigned side : {0, 1})
    for (int64_t loop : loops[side])
      if (!has(1 - side, loop))
        order.push_back(loop);
  return order;
}

Contraction Einsum::getAxes() const {
  Contraction dot;
  for (unsigned side : {0, 1}) {
    for (int64_t loop : loops[2])
      if (has(0, loop) && has(1, loop))
        dot.batch[side].push_back(indexOf(loops[side], loop));
    for (int64_t loop : loops[0])
      if (!has(2, loop))
        dot.contracted[side].push_back(indexOf(loops[side], loop));
  }
  return dot;
}

bool lin::takesEntries(OffsetSizeAndStrideOpInterface slice, Value stack) {
  RankedTensorType type = typeOf(stack);
  return type.hasStaticShape() && type.getRank() > 0 &&
         ShapedType::isStaticShape(slice.getStaticSizes()) &&
         slice.getStaticSizes().drop_front() == type.getShape().drop_front() &&
         llvm::all_of(slice.getMixedStrides(), isOneInteger);
}
