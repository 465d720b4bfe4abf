// Products over ragged groups of rows, as in a mixture of experts. Each group
// becomes a batch entry in which the other groups' rows are zero. XLA computes
// them so too, but with the groups contracted, which would share one scale.

#include "StableHLO.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// `x` for each group, with zeros outside the group's range of `axis`.
Value hlo::Builder::maskByGroup(Value x, int64_t axis, Value groupSizes) {
  int64_t groups = shapeOf(groupSizes).front();
  auto spread = [&](Value small, ArrayRef<int64_t> shape,
                    ArrayRef<int64_t> axes) {
    return makeValue("broadcast_in_dim",
                     RankedTensorType::get(shape, getElementTypeOrSelf(small)),
                     small, integers("broadcast_dimensions", axes));
  };
  auto isLess = [&](Value lhs, Value rhs) {
    return map({lhs, rhs}, [](ImplicitLocOpBuilder &b, ValueRange in) {
      return SmallVector<Value>{
          arith::CmpIOp::create(b, arith::CmpIPredicate::slt, in[0], in[1])};
    })[0];
  };
  auto keep = [&](Value mask, Value values) {
    return makeValue(
        "select", values.getType(),
        {mask, values, zeros(shapeOf(values), getElementTypeOrSelf(values))});
  };

  Axes square{groups, groups}, shape{groups};
  llvm::append_range(shape, shapeOf(x));
  Value sizes = convert(groupSizes, getI32Type());
  Value starts = reduce(
      keep(isLess(iota(square, 1), iota(square, 0)), spread(sizes, square, 1)),
      1, "add");
  Value position = iota(shape, axis + 1);
  Value offset = makeValue("subtract", position.getType(),
                           {position, spread(starts, shape, 0)});
  Value isAfterStart = isLess(
      makeValue("not", offset.getType(), zeros(shape, getI32Type())), offset);
  Value isInside =
      makeValue("and", isAfterStart.getType(),
                {isAfterStart, isLess(offset, spread(sizes, shape, 0))});
  return keep(
      isInside,
      spread(x, shape, llvm::to_vector(llvm::seq<int64_t>(1, shape.size()))));
}

/// Each row is zero in all groups but one, so the sum rounds nothing.
Expansion hlo::Builder::sumGroups(Operation *op, Value lhs, Value rhs,
                                  const Contraction &axes) {
  Operation *product =
      makeProduct(lhs, rhs, axes, getElementTypeOrSelf(op->getResult(0)));
  return {product, reduce(product->getResult(0), 0, "add")};
}

/// JAX's own expansion for the CPU: `select(mask, broadcast(x), 0)`, contracted
/// over the axis that the broadcast adds.
std::optional<Expansion> hlo::Builder::expandMasked(Operation *op) {
  Operation *select = op->getOperand(0).getDefiningOp();
  if (getName(select) != "select" || select->getNumOperands() != 3)
    return std::nullopt;
  Operation *broadcast = select->getOperand(1).getDefiningOp();
  Contraction dot = *readProduct(op);
  if (getName(broadcast) != "broadcast_in_dim" ||
      getIntegers(broadcast, "broadcast_dimensions") != Axes{1, 2} ||
      dot.getType(0).getRank() != 3 || !dot.batch[0].empty() ||
      dot.contracted[0].size() != 2 || dot.contracted[0].back() != 0)
    return std::nullopt;
  for (unsigned side : {0, 1})
    dot.batch[side] = {dot.contracted[side].pop_back_val()};
  return sumGroups(op, op->getOperand(0), op->getOperand(1), dot);
}

std::optional<Expansion> hlo::Builder::expandRagged(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() < 2 ||
      !llvm::all_of(std::array<Value, 3>{op->getOperand(0), op->getOperand(1),
                                         op->getResult(0)},
                    [](Value value) {
                      return isa<FloatType>(getElementTypeOrSelf(value));
                    }))
    return std::nullopt;
  if (getName(op) == "dot_general")
    return expandMasked(op);
  auto hasRank = [](Value value, size_t least, size_t most) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && type.hasStaticShape() && type.getShape().size() >= least &&
           type.getShape().size() <= most;
  };
  if (op->getName().getStringRef() != "chlo.ragged_dot" ||
      op->getNumOperands() != 3 || !hasRank(op->getOperand(0), 2, 2) ||
      !hasRank(op->getOperand(1), 2, 3) || !hasRank(op->getOperand(2), 1, 1))
    return std::nullopt;

  Value lhs = op->getOperand(0), rhs = op->getOperand(1),
        sizes = op->getOperand(2);
  std::string numbers = getText(op, "ragged_dot_dimension_numbers");
  auto getAxis = [&](StringRef key, Value operand) -> std::optional<int64_t> {
    FailureOr<Axes> axes = parseAxes(numbers, key);
    if (failed(axes) || axes->size() != 1 ||
        size_t(axes->front()) >= shapeOf(operand).size())
      return std::nullopt;
    return axes->front();
  };
  auto ragged = getAxis("lhs_ragged_dimensions", lhs),
       group = getAxis("rhs_group_dimensions", rhs),
       left = getAxis("lhs_contracting_dimensions", lhs),
       right = getAxis("rhs_contracting_dimensions", rhs);
  if (!ragged || !left || !right || group == right ||
      group.has_value() == (ragged == left) ||
      getAxis("lhs_batching_dimensions", lhs))
    return std::nullopt;

  bool isPrecise =
      StringRef(getText(op, "precision_config")).contains("HIGHEST");
  lhs = maskByGroup(lhs, *ragged, sizes);
  if (group)
    return sumGroups(
        op, lhs, rhs,
        {nullptr, {{0}, {*group}}, {{*left + 1}, {*right}}, isPrecise});
  Operation *product =
      makeProduct(lhs, maskByGroup(rhs, *right, sizes),
                  {nullptr, {{0}, {0}}, {{*left + 1}, {*right + 1}}, isPrecise},
                  getElementTypeOrSelf(op->getResult(0)));
  return Expansion{product, product->getResult(0)};
}
