// Finds products of experts, however a front end writes them.

#include "Grouped.h"
#include "fp8/Host/Groups.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using hlo::getName, hlo::RaggedProduct;

namespace {
/// The rows of each group, as JAX selects them on a CPU. The select has the
/// axes of `tokens`, and one for the groups after the first `outer` of them.
struct Masked {
  /// The axes of `tokens` that those of the operand are, without the groups'.
  Axes translate(ArrayRef<int64_t> axes) const {
    Axes own;
    for (int64_t axis : axes)
      if (order[axis] != outer)
        own.push_back(order[axis] - (order[axis] > outer));
    return own;
  }

  Value tokens;
  int64_t outer;
  /// For each axis of the operand, that of the select.
  Axes order;
  /// Null if the mask is another.
  Value ends = {};
  /// An axis of `tokens`.
  int64_t ragged = 0;
};
} // namespace

bool hlo::isRaggedDot(Operation *op) {
  constexpr StringLiteral name = "chlo.ragged_dot";
  return op->getName().getStringRef() == name ||
         (getName(op) == "composite" &&
          op->getAttr("name") == StringAttr::get(op->getContext(), name));
}

static Axes countTo(int64_t end) { return llvm::to_vector<4>(llvm::seq(end)); }

/// The axes of `value` that none of the lists has.
static Axes findRest(Value value, std::initializer_list<Axes> lists) {
  Axes rest = countTo(shapeOf(value).size());
  for (const Axes &list : lists)
    llvm::erase_if(
        rest, [&](int64_t axis) { return llvm::is_contained(list, axis); });
  return rest;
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

/// As the host's, but also through broadcasts.
static std::optional<int64_t> findCountedAxis(Value value) {
  Operation *op = value.getDefiningOp();
  if (!getName(op).ends_with("broadcast_in_dim"))
    return hlo::getHost().getCountedAxis(value);
  std::optional<int64_t> axis = findCountedAxis(op->getOperand(0));
  std::optional<Pointwise> map = hlo::readPointwise(value);
  if (!axis || !map)
    return std::nullopt;
  int64_t own = map->inputs[0].axes[*axis];
  return shapeOf(value)[own] == shapeOf(op->getOperand(0))[*axis]
             ? std::optional(own)
             : std::nullopt;
}

/// If `test` compares an index with something: that index's axis.
static std::optional<int64_t> findComparedAxis(Value test, StringRef direction,
                                               unsigned indexSide) {
  std::optional<ValueRange> sides = getOperands(test, "compare", 2);
  if (!sides ||
      !StringRef(hlo::getText(test.getDefiningOp(), "comparison_direction"))
           .contains(direction))
    return std::nullopt;
  return findCountedAxis((*sides)[indexSide]);
}

/// One side of a comparison, before it is broadcast from its first axes.
static Value getBound(Value test, unsigned side, int64_t rank) {
  Value bound = test.getDefiningOp()->getOperand(side);
  // Weakly typed sizes are converted to the type that they have.
  if (auto source = getOperands(bound, "convert", 1);
      source && source->front().getType() == bound.getType())
    bound = source->front();
  bound = getBroadcast(bound, countTo(rank));
  return bound && shapeOf(bound) == shapeOf(test).take_front(rank) ? bound
                                                                   : nullptr;
}

/// Whether each group starts where the one before it ends.
static bool areStartsOf(Value starts, Value ends) {
  if (shapeOf(ends).back() == 1 && isZeros(starts))
    return true;
  std::optional<ValueRange> parts = getOperands(starts, "concatenate", 2);
  if (!parts || !isZeros((*parts)[0]) ||
      !llvm::equal(shapeOf((*parts)[0]).take_back(), Axes{1}))
    return false;
  Operation *slice = (*parts)[1].getDefiningOp();
  size_t rank = shapeOf(ends).size();
  return getName(slice) == "slice" && slice->getOperand(0) == ends &&
         hlo::getIntegers(slice, "start_indices") == Axes(rank, 0) &&
         hlo::getIntegers(slice, "strides") == Axes(rank, 1);
}

/// The select that `value` is, perhaps transposed or of another float type.
/// `order` gets its axis for each of those of `value`.
static std::optional<ValueRange> findSelect(Value value, Axes &order) {
  order = countTo(shapeOf(value).size());
  while (std::optional<View> view = hlo::getHost().getView(value)) {
    if (view->kind == View::Kind::Transpose)
      order = applyPermutation(view->permutation, order);
    else if (view->kind != View::Kind::Convert)
      break;
    value = view->source;
  }
  return getOperands(value, "select", 3);
}

/// If `mask` is `start <= row & row < end`: the axis that `row` counts.
static std::optional<int64_t> findRaggedAxis(Value mask) {
  std::optional<ValueRange> tests = getOperands(mask, "and", 2);
  std::optional<int64_t> axis =
      tests ? findComparedAxis((*tests)[0], " LE", 1) : std::nullopt;
  return axis && axis == findComparedAxis((*tests)[1], " LT", 0) ? axis
                                                                 : std::nullopt;
}

/// Matches `select(start <= row < end, broadcast(x), 0)`.
static std::optional<Masked> readMasked(Value value) {
  Axes order;
  std::optional<ValueRange> choice = findSelect(value, order);
  for (int64_t outer : llvm::seq<int64_t>(choice ? order.size() : 0)) {
    Value mask = (*choice)[0], spread = (*choice)[1];
    Masked masked{getBroadcast(spread, findRest(spread, {{outer}})), outer,
                  order};
    if (!masked.tokens || shapeOf(spread).size() != order.size())
      continue;
    Axes shape(shapeOf(spread));
    shape.erase(shape.begin() + outer);
    std::optional<int64_t> axis = findRaggedAxis(mask);
    if (axis <= outer || !isZeros((*choice)[2]) ||
        shapeOf(mask) != shapeOf(spread) ||
        shapeOf(masked.tokens) != ArrayRef(shape))
      return masked;
    Value starts = getBound(mask.getDefiningOp()->getOperand(0), 0, outer + 1),
          ends = getBound(mask.getDefiningOp()->getOperand(1), 1, outer + 1);
    if (starts && ends && areStartsOf(starts, ends))
      masked.ends = ends;
    masked.ragged = *axis - 1;
    return masked;
  }
  return std::nullopt;
}

bool fp8::isRaggedProduct(Operation *op) {
  if (hlo::getName(op) != "dot_general")
    return hlo::isRaggedDot(op);
  Axes order;
  std::optional<ValueRange> choice = findSelect(op->getOperand(0), order);
  return choice && findRaggedAxis((*choice)[0]) && isZeros((*choice)[2]) &&
         hlo::getName((*choice)[1].getDefiningOp())
             .ends_with("broadcast_in_dim");
}

/// JAX adds the sizes up anew for each operand.
static bool areSameEnds(Value a, Value b) {
  auto left = getOperands(a, "reduce_window", 2),
       right = getOperands(b, "reduce_window", 2);
  return a == b || (left && right && (*left)[0] == (*right)[0] &&
                    a.getDefiningOp()->getAttrDictionary() ==
                        b.getDefiningOp()->getAttrDictionary());
}

/// Nothing unless the ends vary along just the axes that come before the ragged
/// one.
static std::optional<RaggedProduct::Side>
readSide(const Masked &masked, const Contraction &dot, unsigned side) {
  RaggedProduct::Side own{masked.tokens, masked.translate(dot.batch[side]),
                          masked.translate(dot.contracted[side]),
                          masked.translate(dot.getFree(side))};
  Axes rows = own.batch, wanted = countTo(masked.outer);
  rows.append(llvm::is_contained(own.free, masked.ragged) ? own.free
                                                          : own.contracted);
  wanted.push_back(masked.ragged);
  return masked.ends &&
                 ArrayRef(rows).take_front(wanted.size()) == ArrayRef(wanted)
             ? std::optional(own)
             : std::nullopt;
}

static std::optional<RaggedProduct> readMaskedProduct(const Masked &lhs,
                                                      const Contraction &dot) {
  std::optional<RaggedProduct::Side> left = readSide(lhs, dot, 0);
  if (!left)
    return std::nullopt;
  RaggedProduct product{*left, {}, lhs.ragged, {}, lhs.ends, dot.isPrecise};
  auto isGroup = [](const Masked &masked, ArrayRef<int64_t> axis) {
    return !axis.empty() && masked.order[axis[0]] == masked.outer;
  };
  Value operand = dot.op->getOperand(1);
  if (isGroup(lhs, ArrayRef(dot.contracted[0]).take_back())) {
    product.rhs = {operand, dot.batch[1], dot.contracted[1], dot.getFree(1)};
    product.group = {product.rhs.contracted.pop_back_val()};
    return product;
  }
  std::optional<Masked> rhs = readMasked(operand);
  auto right = rhs ? readSide(*rhs, dot, 1) : std::nullopt;
  if (!right || !isGroup(lhs, dot.batch[0]) || !isGroup(*rhs, dot.batch[1]) ||
      !areSameEnds(lhs.ends, rhs->ends) || lhs.outer != rhs->outer ||
      !llvm::is_contained(right->contracted, rhs->ragged))
    return std::nullopt;
  product.rhs = *right;
  return product;
}

std::optional<Expansion> hlo::Builder::expandMasked(Operation *op) {
  std::optional<Masked> lhs = readMasked(op->getOperand(0));
  if (!lhs)
    return std::nullopt;
  Contraction dot = *readProduct(op);
  if (std::optional<RaggedProduct> product = readMaskedProduct(*lhs, dot))
    return buildGrouped(*this, op, *product);
  if (lhs->outer != 0 || lhs->order != countTo(3) || !dot.batch[0].empty() ||
      dot.contracted[0].size() != 2 || dot.contracted[0].back() != 0)
    return std::nullopt;

  // Under any other mask, a batch axis still gives each expert its own scale.
  for (unsigned side : {0, 1})
    dot.batch[side] = {dot.contracted[side].pop_back_val()};
  Operation *product = makeProduct(op->getOperand(0), op->getOperand(1), dot,
                                   getElementTypeOrSelf(op->getResult(0)));
  return Expansion{product, reduce(product->getResult(0), 0, "add")};
}

/// The batching, contracting, ragged and group axes, in the op's own order.
static SmallVector<Axes> readRaggedAxes(Operation *op) {
  constexpr StringLiteral name = "ragged_dot_dimension_numbers";
  SmallVector<Axes> lists;
  if (auto all = op->getAttrOfType<DictionaryAttr>("composite_attributes")) {
    auto given = all.getAs<ArrayAttr>(name);
    for (Attribute each : given ? given.getValue() : ArrayRef<Attribute>())
      if (auto list = dyn_cast<DenseIntElementsAttr>(each);
          list && list.getElementType().isInteger(64) && list.size() <= 16)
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
  if (op->getNumOperands() != 3 || shapeOf(op->getOperand(2)).empty() ||
      llvm::any_of(shapeOf(op->getOperand(2)),
                   [](int64_t size) { return size < 1; }) ||
      !getElementTypeOrSelf(op->getOperand(2)).isInteger())
    return std::nullopt;
  Value lhs = op->getOperand(0), rhs = op->getOperand(1),
        sizes = op->getOperand(2);
  // PyTorch's takes ends, and contracts as a plain product does.
  if (op->hasAttr("torch.grouped")) {
    RaggedProduct product{
        {lhs, {}, {1}, {0}}, {rhs, {}, {0}, {1}}, 1, {}, sizes};
    if (shapeOf(rhs).size() == 3)
      product = {product.lhs, {rhs, {}, {1}, {2}}, 0, {0}, sizes};
    return buildGrouped(*this, op, product);
  }

  SmallVector<Axes> axes = readRaggedAxes(op);
  if (!isRaggedDot(op) || axes.size() != 6 || axes[4].size() != 1)
    return std::nullopt;
  std::string precision =
      getText(op, "precision_config") + getText(op, "composite_attributes");
  return buildGrouped(
      *this, op,
      {{lhs, axes[0], axes[2], findRest(lhs, {axes[0], axes[2]})},
       {rhs, axes[1], axes[3], findRest(rhs, {axes[1], axes[3], axes[5]})},
       axes[4][0],
       axes[5],
       addUp(sizes),
       StringRef(precision).contains("HIGHEST")});
}
