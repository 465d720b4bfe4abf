// Brings a product into the form of a Contraction: it starts from zero, has its
// result's axes in a fixed order, and repeats no operand.

#include "Builder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

namespace {
/// A value as a smaller one that it repeats.
struct Repetition {
  Value source;
  /// For each axis of the value: the axis of the source, or kNoAxis. The
  /// source's other axes have size 1.
  Axes axes;
};
} // namespace

static Repetition findRepetition(Value value, int depth = 8);

/// For each axis of a reshape's result, the one axis of its operand that it
/// holds, if any. Nothing if it merges or splits axes that are not repeated.
static std::optional<Repetition> findThroughReshape(Operation *op, int depth) {
  Repetition inner = findRepetition(op->getOperand(0), depth), outer = inner;
  outer.axes.assign(shapeOf(op->getResult(0)).size(), kNoAxis);
  auto getOnly = [](ArrayRef<int64_t> group, auto matters) {
    auto kept = llvm::filter_to_vector(group, matters);
    return kept.size() > 1 ? std::nullopt
                           : std::optional(kept.empty() ? kNoAxis : kept[0]);
  };
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (auto [from, group] :
         llvm::zip_equal(inner.axes, expand.getReassociationIndices())) {
      std::optional<int64_t> to = getOnly(
          group, [&](int64_t axis) { return shapeOf(expand)[axis] != 1; });
      if (from != kNoAxis && !to)
        return std::nullopt;
      if (from != kNoAxis)
        outer.axes[*to == kNoAxis ? group.back() : *to] = from;
    }
    return outer;
  }
  auto collapse = cast<tensor::CollapseShapeOp>(op);
  ArrayRef<int64_t> shape = shapeOf(collapse.getSrc());
  for (auto [to, group] :
       llvm::zip_equal(outer.axes, collapse.getReassociationIndices())) {
    if (llvm::all_of(group,
                     [&](int64_t axis) { return inner.axes[axis] == kNoAxis; }))
      continue;
    std::optional<int64_t> from =
        getOnly(group, [&](int64_t axis) { return shape[axis] != 1; });
    if (!from)
      return std::nullopt;
    to = inner.axes[*from == kNoAxis ? group.back() : *from];
  }
  return outer;
}

static Repetition findRepetition(Value value, int depth) {
  Operation *op = depth > 0 ? value.getDefiningOp() : nullptr;
  std::optional<Repetition> found;
  if (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op)) {
    found = findThroughReshape(op, depth - 1);
  } else if (auto cast = dyn_cast_if_present<tensor::CastOp>(op)) {
    if (isa<RankedTensorType>(cast.getSource().getType()))
      found = findRepetition(cast.getSource(), depth - 1);
  } else if (std::optional<Copy> copy = op ? readCopy(value) : std::nullopt) {
    Repetition inner = findRepetition(copy->source, depth - 1);
    found = {inner.source, Axes(shapeOf(value).size(), kNoAxis)};
    for (auto [from, to] : llvm::zip_equal(inner.axes, copy->axes))
      if (to != kNoAxis)
        found->axes[to] = from;
  }
  return found && llvm::is_contained(found->axes, kNoAxis)
             ? *found
             : Repetition{value, lin::Builder::whole(value).loops};
}

/// Turns the batch axes along which an operand only repeats, as torch-mlir
/// repeats a weight, into free axes of the other operand.
static bool dropRepeats(Einsum &einsum, unsigned side, const Einsum &original) {
  Value operand = einsum.operands[side];
  Repetition found = findRepetition(operand);
  Axes loops(shapeOf(found.source).size(), kNoAxis), result = einsum.loops[2];
  for (auto [axis, loop, size] :
       llvm::zip_equal(found.axes, einsum.loops[side], shapeOf(operand))) {
    if (axis != kNoAxis)
      loops[axis] = loop;
    if (axis != kNoAxis || loop == kNoAxis)
      continue;
    bool isLast = !einsum.has(1 - side, loop);
    if (!original.has(1 - side, loop) || !original.has(2, loop) ||
        (isLast && size != 1))
      return false;
    if (isLast)
      llvm::replace(result, loop, kNoAxis);
  }
  einsum.operands[side] = found.source;
  einsum.loops[side] = loops;
  einsum.loops[2] = result;
  return found.source != operand;
}

/// Gives the operands each size that one of them, or the result, knows.
static bool refineSizes(LinalgOp op, Einsum &einsum) {
  Value tensors[] = {einsum.operands[0], einsum.operands[1], op->getResult(0)};
  DenseMap<int64_t, int64_t> known;
  for (auto [tensor, loops] : llvm::zip_equal(tensors, einsum.loops))
    for (auto [size, loop] : llvm::zip_equal(shapeOf(tensor), loops))
      if (ShapedType::isStatic(size))
        known[loop] = size;
  for (auto [operand, loops] : llvm::zip(einsum.operands, einsum.loops))
    operand = lin::Builder(op).castTo(
        operand,
        typeOf(operand).clone(llvm::map_to_vector(loops, [&](int64_t loop) {
          return known.lookup_or(loop, ShapedType::kDynamic);
        })));
  return einsum.operands[0] != tensors[0] || einsum.operands[1] != tensors[1];
}

/// Drops the axes of size 1 that follow no loop.
static Access squeeze(lin::Builder &b, Value x, Axes loops) {
  if (!llvm::is_contained(loops, kNoAxis))
    return {x, loops};
  Sizes sizes;
  for (auto [size, loop] : llvm::zip_equal(b.getSizes(x), loops))
    if (loop != kNoAxis)
      sizes.push_back(size);
  llvm::erase(loops, kNoAxis);
  return {b.reshape(x, sizes), loops};
}

/// The product with its result in order, and the body of `op`.
static Access buildProduct(lin::Builder &b, LinalgOp op, Einsum einsum) {
  SmallVector<Access, 2> inputs;
  DenseMap<int64_t, OpFoldResult> dims;
  for (unsigned side : {0, 1}) {
    inputs.push_back(squeeze(b, einsum.operands[side], einsum.loops[side]));
    einsum.loops[side] = inputs.back().loops;
    for (auto [axis, loop] : llvm::enumerate(inputs.back().loops))
      if (einsum.has(2, loop) && !dims.contains(loop))
        dims[loop] = b.getDim(inputs.back().value, axis);
  }
  Axes order = einsum.getOrder();
  Value zeros = b.fill(
      llvm::map_to_vector(order, [&](int64_t loop) { return dims.at(loop); }),
      b.getZeroAttr(getElementTypeOrSelf(op->getResult(0))));
  linalg::GenericOp product = b.generic(
      inputs, Access{zeros, order},
      [&](ImplicitLocOpBuilder &inner, ValueRange in) -> SmallVector<Value> {
        IRMapping mapping;
        for (auto [from, to] : llvm::zip(op.getBlock()->getArguments(), in))
          mapping.map(from,
                      from.getType() == to.getType()
                          ? to
                          : arith::ExtFOp::create(inner, from.getType(), to));
        for (Operation &scalar : op.getBlock()->without_terminator())
          inner.clone(scalar, mapping);
        return {mapping.lookup(op.getBlock()->back().getOperand(0))};
      });
  if (Attribute recipe = op->getAttr(RecipeAttr::kAttrName))
    product->setAttr(RecipeAttr::kAttrName, recipe);
  return {product.getResult(0), order};
}

/// The product, in the layout of `init` and added to it.
static Value arrange(lin::Builder &b, Access product, Access init) {
  Axes permutation;
  for (int64_t loop : init.loops)
    if (loop != kNoAxis)
      permutation.push_back(indexOf(product.loops, loop));
  Value result = b.transpose(
      b.convert(product.value, getElementTypeOrSelf(init.value)), permutation);
  if (permutation.size() < init.loops.size())
    result = b.reshape(result, b.getSizes(init.value));
  result = b.castTo(result, init.value.getType());
  if (startsAtZero(init.value) || init.value.getDefiningOp<tensor::EmptyOp>())
    return result;
  // Into `init`, so that a loop still accumulates in place.
  return b
      .generic(
          b.whole(result), b.whole(init.value),
          [](ImplicitLocOpBuilder &b, ValueRange in) -> SmallVector<Value> {
            if (isa<FloatType>(in[0].getType()))
              return {arith::AddFOp::create(b, in[1], in[0])};
            return {arith::AddIOp::create(b, in[1], in[0])};
          })
      .getResult(0);
}

/// The result of the only user of `value`; may be null.
static Value getOnlyNext(Value value) {
  return value.hasOneUse() && value.user_begin()->getNumResults() == 1
             ? value.user_begin()->getResult(0)
             : Value();
}

/// PyTorch decomposes a 16-bit addmm into an f32 product and sum, and rounds
/// those. That is a 16-bit product, and not one that its author wants wide.
static bool dropWidening(LinalgOp op, Einsum &einsum) {
  Value lhs = getConverted(einsum.operands[0]),
        rhs = getConverted(einsum.operands[1]), next = op->getResult(0);
  if (!lhs || !rhs || !getElementTypeOrSelf(next).isF32() ||
      !llvm::all_of(op->getOperands(),
                    [](Value x) { return getElementTypeOrSelf(x).isF32(); }))
    return false;
  Type narrow = getElementTypeOrSelf(lhs);
  if (!isa<BFloat16Type, Float16Type>(narrow) ||
      getElementTypeOrSelf(rhs) != narrow)
    return false;
  // A factor and a bias may come before the rounding.
  for (int i = 0; i < 3 && (next = getOnlyNext(next)); ++i) {
    if (getConverted(next) && getElementTypeOrSelf(next) == narrow) {
      einsum.operands[0] = lhs;
      einsum.operands[1] = rhs;
      return true;
    }
    if (getHost().getKind(next.getDefiningOp()) != OpKind::Elementwise)
      break;
  }
  return false;
}

/// The op that sums the product's result over batch axes alone, if nothing else
/// uses it: so the gradient of a repeated weight is written. The product then
/// contracts those axes too.
static LinalgOp absorbBatchSum(LinalgOp op, Einsum &einsum) {
  Value next = getOnlyNext(op->getResult(0));
  if (next && getConverted(next))
    next = getOnlyNext(next);
  if (!next || !startsAtZero(op->getOperand(2)))
    return nullptr;
  LinalgOp user = asStructured(next.getDefiningOp());
  std::optional<Reduction> sum =
      user ? readReduction(user->getResult(0)) : std::nullopt;
  if (!sum || sum->kind != ReduceKind::Sum ||
      user->getBlock() != op->getBlock())
    return nullptr;
  Axes loops = einsum.loops[2];
  for (int64_t axis : sum->axes) {
    if (loops[axis] != kNoAxis &&
        (!einsum.has(0, loops[axis]) || !einsum.has(1, loops[axis])))
      return nullptr;
    loops[axis] = kNoAxis;
  }
  if (shapeOf(user->getResult(0)).size() < loops.size())
    for (int64_t axis : llvm::reverse(sum->axes))
      loops.erase(loops.begin() + axis);
  einsum.loops[2] = loops;
  return user;
}

static bool isInOrder(LinalgOp op, const Einsum &einsum) {
  Contraction dot = einsum.getAxes();
  dot.op = op;
  return llvm::none_of(llvm::seq(3u),
                       [&](unsigned i) { return einsum.has(i, kNoAxis); }) &&
         einsum.getOrder() == einsum.loops[2] &&
         startsAtZero(op->getOperand(2)) &&
         ArrayRef(dot.getResultShape()) == shapeOf(op->getResult(0));
}

void lin::normalizeProduct(LinalgOp op) {
  std::optional<Einsum> einsum = Einsum::read(op);
  if (!einsum)
    return;
  const Einsum original = *einsum;
  bool isChanged = dropWidening(op, *einsum);
  isChanged |= dropRepeats(*einsum, 1, original);
  isChanged |= dropRepeats(*einsum, 0, original);
  isChanged |= refineSizes(op, *einsum);
  LinalgOp sum = absorbBatchSum(op, *einsum), last = sum ? sum : op;
  if (!isChanged && !sum && isInOrder(op, *einsum))
    return;
  lin::Builder b(last);
  b.setLoc(op.getLoc());
  last->getResult(0).replaceAllUsesWith(
      arrange(b, buildProduct(b, op, *einsum),
              {last.getDpsInits().front(), einsum->loops[2]}));
  for (Operation *old = last; old != op;)
    std::exchange(old, old->getOperand(0).getDefiningOp())->erase();
  op.erase();
}
