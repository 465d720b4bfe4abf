// Finds products of experts, however a front end writes them, and makes each an
// fp8.grouped.

#include "StableHLO.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using hlo::getName;

namespace {
/// An operand, with the axes that an fp8.grouped wants first, second and third.
struct Ordered {
  Value value;
  Axes axes;
};

/// The rows of each group, as JAX selects them on a CPU.
struct Masked {
  Value matrix, ends;
};
} // namespace

bool hlo::isRaggedDot(Operation *op) {
  constexpr StringLiteral name = "chlo.ragged_dot";
  return op->getName().getStringRef() == name ||
         (getName(op) == "composite" &&
          op->getAttr("name") == StringAttr::get(op->getContext(), name));
}

/// Nothing if the shapes do not fit.
static std::optional<Expansion> buildGrouped(HostBuilder &b, Operation *op,
                                             const Ordered &lhs,
                                             const Ordered &rhs, Value ends,
                                             bool isPrecise) {
  Axes shapes[2];
  for (auto [shape, side] : llvm::zip(shapes, std::array{&lhs, &rhs})) {
    ArrayRef<int64_t> own = shapeOf(side->value);
    auto all = llvm::to_vector(llvm::seq<int64_t>(own.size()));
    if (!std::is_permutation(all.begin(), all.end(), side->axes.begin(),
                             side->axes.end()))
      return std::nullopt;
    for (int64_t axis : side->axes)
      shape.push_back(own[axis]);
  }
  if (shapeOf(ends).size() != 1 || shapeOf(ends)[0] < 1)
    return std::nullopt;
  Axes result{shapes[0][0]}, shared{shapeOf(ends)[0], shapes[0][1]};
  if (shapes[1].size() == 2)
    std::swap(result, shared);
  result.push_back(shapes[1].back());
  if (ArrayRef(shapes[1]).drop_back() != ArrayRef(shared) ||
      shapeOf(op->getResult(0)) != ArrayRef(result))
    return std::nullopt;
  // A masked operand may have been converted on its way to the product.
  auto arrange = [&](const Ordered &side, Value operand) {
    return b.transpose(b.convert(side.value, getElementTypeOrSelf(operand)),
                       side.axes);
  };
  Value left = arrange(lhs, op->getOperand(0)),
        right = arrange(rhs, op->getOperand(1));
  auto grouped = GroupedOp::create(b, op->getResult(0).getType(), left, right,
                                   b.convert(ends, b.getI32Type()), isPrecise);
  return Expansion{grouped, grouped};
}

/// The operand of `value` if it is a broadcast along `axes`.
static Value getBroadcast(Value value, const Axes &axes) {
  Operation *op = value.getDefiningOp();
  return getName(op).ends_with("broadcast_in_dim") &&
                 hlo::getIntegers(op, "broadcast_dimensions") == axes
             ? op->getOperand(0)
             : nullptr;
}

static bool isZeros(Value value) {
  while (getName(value.getDefiningOp()) == "slice" ||
         getName(value.getDefiningOp()).ends_with("broadcast_in_dim"))
    value = value.getDefiningOp()->getOperand(0);
  DenseElementsAttr constant = hlo::getHost().getConstant(value);
  return constant && constant.isSplat() &&
         constant.getSplatValue<Attribute>() ==
             Builder(value.getContext()).getZeroAttr(constant.getElementType());
}

/// The operands of `value` if it is the op `name` of `count` of them.
static std::optional<ValueRange> getOperands(Value value, StringRef name,
                                             unsigned count) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  if (getName(op) != name || op->getNumOperands() != count)
    return std::nullopt;
  return op->getOperands();
}

/// If `test` compares each row's index with a vector: that vector.
static Value getBound(Value test, StringRef direction, unsigned indexSide) {
  std::optional<ValueRange> sides = getOperands(test, "compare", 2);
  if (!sides || hlo::getHost().getCountedAxis((*sides)[indexSide]) != 1 ||
      !StringRef(hlo::getText(test.getDefiningOp(), "comparison_direction"))
           .contains(direction))
    return nullptr;
  // Weakly typed sizes are converted to the type that they have.
  Value bound = (*sides)[1 - indexSide];
  if (auto source = getOperands(bound, "convert", 1);
      source && source->front().getType() == bound.getType())
    bound = source->front();
  return getBroadcast(bound, {0});
}

/// Whether each group starts where the one before it ends.
static bool areStartsOf(Value starts, Value ends) {
  if (shapeOf(ends)[0] == 1)
    return isZeros(starts);
  std::optional<ValueRange> parts = getOperands(starts, "concatenate", 2);
  return parts && isZeros((*parts)[0]) && shapeOf((*parts)[0])[0] == 1 &&
         hlo::getHost().getFixedStart((*parts)[1]) == 0 &&
         (*parts)[1].getDefiningOp()->getOperand(0) == ends;
}

/// Matches `select(start <= row < end, broadcast(x), 0)`, perhaps converted
/// to another float type. The ends are null if the mask is another.
static std::optional<Masked> readMasked(Value value) {
  if (auto source = getOperands(value, "convert", 1);
      source && isa<FloatType>(getElementTypeOrSelf(source->front())))
    value = source->front();
  std::optional<ValueRange> choice = getOperands(value, "select", 3);
  Value matrix = choice ? getBroadcast((*choice)[1], {1, 2}) : nullptr;
  if (!matrix || shapeOf(value).size() != 3)
    return std::nullopt;
  std::optional<ValueRange> tests = getOperands((*choice)[0], "and", 2);
  Value starts = tests ? getBound((*tests)[0], " LE", 1) : nullptr,
        ends = tests ? getBound((*tests)[1], " LT", 0) : nullptr;
  bool isRagged = starts && ends && isZeros((*choice)[2]) &&
                  shapeOf(matrix) == shapeOf(value).drop_front() &&
                  shapeOf(ends) == shapeOf(value).take_front() &&
                  areStartsOf(starts, ends);
  return Masked{matrix, isRagged ? ends : nullptr};
}

/// JAX adds the sizes up anew for each operand.
static bool areSameEnds(Value a, Value b) {
  auto left = getOperands(a, "reduce_window", 2),
       right = getOperands(b, "reduce_window", 2);
  return a == b || (left && right && (*left)[0] == (*right)[0] &&
                    a.getDefiningOp()->getAttrDictionary() ==
                        b.getDefiningOp()->getAttrDictionary());
}

std::optional<Expansion> hlo::Builder::expandMasked(Operation *op) {
  std::optional<Masked> lhs = readMasked(op->getOperand(0));
  if (!lhs)
    return std::nullopt;
  Contraction dot = *readProduct(op);
  if (std::optional<Masked> rhs = readMasked(op->getOperand(1));
      rhs && lhs->ends && rhs->ends && areSameEnds(lhs->ends, rhs->ends) &&
      dot.batch[0] == Axes{0} && dot.batch[1] == Axes{0} &&
      dot.contracted[0] == dot.contracted[1] && dot.contracted[0] == Axes{1})
    return buildGrouped(*this, op, {lhs->matrix, {0, 1}}, {rhs->matrix, {0, 1}},
                        lhs->ends, dot.isPrecise);
  if (!dot.batch[0].empty() || dot.contracted[0].size() != 2 ||
      dot.contracted[0].back() != 0)
    return std::nullopt;
  if (lhs->ends && dot.contracted[0][0] == 2 && dot.getFree(1).size() == 1)
    return buildGrouped(
        *this, op, {lhs->matrix, {0, 1}},
        {op->getOperand(1),
         {dot.contracted[1][1], dot.contracted[1][0], dot.getFree(1)[0]}},
        lhs->ends, dot.isPrecise);

  // Under any other mask, a batch axis still gives each expert its own scale.
  for (unsigned side : {0, 1})
    dot.batch[side] = {dot.contracted[side].pop_back_val()};
  Operation *product = makeProduct(op->getOperand(0), op->getOperand(1), dot,
                                   getElementTypeOrSelf(op->getResult(0)));
  return Expansion{product, reduce(product->getResult(0), 0, "add")};
}

/// The running sums of a vector of sizes.
Value hlo::Builder::addUp(Value sizes) {
  Axes square(2, shapeOf(sizes)[0]);
  Value terms = broadcast(
      reshape(convert(sizes, getI32Type()), ArrayRef<int64_t>{1, square[0]}),
      getSizes(square));
  auto keepEarlier = [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value isEarlier =
        arith::CmpIOp::create(b, arith::CmpIPredicate::sle, in[1], in[0]);
    return SmallVector<Value>{arith::SelectOp::create(
        b, isEarlier, in[2], arith::ConstantIntOp::create(b, 0, 32))};
  };
  return reduce(map({iota(square, 0), iota(square, 1), terms}, keepEarlier)[0],
                1, "add");
}

/// The batching, contracting, ragged and group axes, in the op's own order.
static SmallVector<Axes> readRaggedAxes(Operation *op) {
  constexpr StringLiteral name = "ragged_dot_dimension_numbers";
  SmallVector<Axes> lists;
  if (auto all = op->getAttrOfType<DictionaryAttr>("composite_attributes")) {
    auto given = all.getAs<ArrayAttr>(name);
    for (Attribute each : given ? given.getValue() : ArrayRef<Attribute>())
      if (auto list = dyn_cast<DenseIntElementsAttr>(each);
          list && list.getElementType().isInteger(64) && list.size() <= 3)
        lists.push_back(llvm::to_vector<4>(list.getValues<int64_t>()));
    return lists;
  }
  std::string text = hlo::getText(op, name);
  for (StringRef key : {"lhs_batching", "rhs_batching", "lhs_contracting",
                        "rhs_contracting", "lhs_ragged", "rhs_group"})
    if (auto axes = hlo::parseAxes(text, (key + "_dimensions").str());
        succeeded(axes))
      lists.push_back(*axes);
  return lists;
}

std::optional<Expansion> hlo::Builder::expandRagged(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() < 2 ||
      !llvm::all_of(std::array<Value, 3>{op->getOperand(0), op->getOperand(1),
                                         op->getResult(0)},
                    [](Value value) {
                      return isa<FloatType>(getElementTypeOrSelf(value)) &&
                             shapeOf(value).size() >= 2;
                    }))
    return std::nullopt;
  if (getName(op) == "dot_general")
    return expandMasked(op);
  if (op->getNumOperands() != 3 || shapeOf(op->getOperand(2)).size() != 1 ||
      shapeOf(op->getOperand(2))[0] < 1 ||
      !getElementTypeOrSelf(op->getOperand(2)).isInteger())
    return std::nullopt;
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  bool hasEntries = shapeOf(rhs).size() == 3;
  // PyTorch's takes ends, and contracts as a plain product does.
  if (op->hasAttr("torch.grouped"))
    return buildGrouped(*this, op, {lhs, hasEntries ? Axes{0, 1} : Axes{1, 0}},
                        {rhs, hasEntries ? Axes{0, 1, 2} : Axes{0, 1}},
                        op->getOperand(2), /*isPrecise=*/false);

  SmallVector<Axes> axes = readRaggedAxes(op);
  if (!isRaggedDot(op) ||
      !llvm::equal(axes, std::array<size_t, 6>{0, 0, 1, 1, 1, hasEntries},
                   [](const Axes &list, size_t n) { return list.size() == n; }))
    return std::nullopt;
  int64_t left = axes[2][0], right = axes[3][0], ragged = axes[4][0];
  if (hasEntries == (ragged == left))
    return std::nullopt;
  Axes order{right, 1 - right};
  if (hasEntries)
    order = {axes[5][0], right, 3 - axes[5][0] - right};
  std::string precision =
      getText(op, "precision_config") + getText(op, "composite_attributes");
  return buildGrouped(*this, op, {lhs, {ragged, 1 - ragged}}, {rhs, order},
                      addUp(op->getOperand(2)),
                      StringRef(precision).contains("HIGHEST"));
}
