// Brings a linalg module into the forms that the reader describes: a product
// starts from zero, has its result's axes in a fixed order and repeats no
// operand, and a slice keeps its rank.

#include "Builder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

constexpr StringLiteral kNameAttr = "fp8.name";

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
        mapping.map(op.getBlock()->getArguments(), in);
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
  Value result = b.transpose(product.value, permutation);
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

/// The op that sums the product's result over batch axes alone, if nothing else
/// uses it: so the gradient of a repeated weight is written. The product then
/// contracts those axes too.
static LinalgOp absorbBatchSum(LinalgOp op, Einsum &einsum) {
  Value result = op->getResult(0);
  if (!result.hasOneUse() || !startsAtZero(op->getOperand(2)))
    return nullptr;
  LinalgOp user = asStructured(*result.user_begin());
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

static void normalizeProduct(LinalgOp op) {
  std::optional<Einsum> einsum = Einsum::read(op);
  if (!einsum)
    return;
  const Einsum original = *einsum;
  bool isChanged = dropRepeats(*einsum, 1, original);
  isChanged |= dropRepeats(*einsum, 0, original);
  LinalgOp sum = absorbBatchSum(op, *einsum), last = sum ? sum : op;
  if (!isChanged && !sum && isInOrder(op, *einsum))
    return;
  lin::Builder b(last);
  b.setLoc(op.getLoc());
  last->getResult(0).replaceAllUsesWith(
      arrange(b, buildProduct(b, op, *einsum),
              {last.getDpsInits().front(), einsum->loops[2]}));
  if (sum)
    sum.erase();
  op.erase();
}

static void normalizeSlice(tensor::ExtractSliceOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank() ||
      !takesEntries(op, op.getSource()))
    return;
  lin::Builder b(op);
  Value entries =
      tensor::ExtractSliceOp::create(b, op.getSource(), op.getMixedOffsets(),
                                     op.getMixedSizes(), op.getMixedStrides());
  op.replaceAllUsesWith(b.reshape(entries, op.getType().getShape()));
  op.erase();
}

static void normalizeSlice(tensor::InsertSliceOp op) {
  if (takesEntries(op, op.getDest()))
    op.getSourceMutable().set(
        lin::Builder(op).reshape(op.getSource(), op.getStaticSizes()));
}

/// A product that is asked for its size must still be able to go away.
static void resolve(tensor::DimOp op) {
  std::optional<int64_t> axis = op.getConstantIndex();
  if (!axis || !op.getSource().getDefiningOp<DestinationStyleOpInterface>() ||
      size_t(*axis) >= shapeOf(op.getSource()).size())
    return;
  lin::Builder b(op);
  op.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
      b, op.getLoc(), b.getDim(op.getSource(), *axis)));
  op.erase();
}

/// Attention is found by the exponential in it.
static void decompose(linalg::SoftmaxOp op) {
  OpBuilder b(op);
  if (!op.hasPureTensorSemantics())
    return;
  if (FailureOr<SmallVector<Value>> results = op.decomposeOperation(b);
      succeeded(results)) {
    op->replaceAllUsesWith(*results);
    op.erase();
  }
}

/// The analysis reads names from locations, which JAX writes and which a
/// printed module has only on request.
static LogicalResult takeName(Value value, Attribute name) {
  if (auto text = dyn_cast_if_present<StringAttr>(name))
    value.setLoc(NameLoc::get(text));
  else if (name)
    return emitError(value.getLoc())
           << "expected '" << kNameAttr << "' to be a string, but got " << name;
  return success();
}

static LogicalResult normalizeOp(Operation *op) {
  if (op->getName().getDialectNamespace() == "tm_tensor")
    return lowerTmTensor(op);
  if (auto function = dyn_cast<func::FuncOp>(op))
    for (BlockArgument argument : function.getArguments())
      if (failed(takeName(argument, function.getArgAttr(argument.getArgNumber(),
                                                        kNameAttr))))
        return failure();
  if (isa<arith::ConstantOp>(op))
    return takeName(op->getResult(0), op->getAttr(kNameAttr));
  if (auto read = dyn_cast<tensor::ExtractSliceOp>(op))
    normalizeSlice(read);
  else if (auto write = dyn_cast<tensor::InsertSliceOp>(op))
    normalizeSlice(write);
  else if (auto dim = dyn_cast<tensor::DimOp>(op))
    resolve(dim);
  else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    decompose(softmax);
  return success();
}

LogicalResult lin::normalize(ModuleOp module) {
  module->setAttr(kHostAttr, StringAttr::get(module.getContext(), kHostName));
  if (module
          .walk([](Operation *op) -> WalkResult {
            return op->getName().getStringRef() == "tm_tensor.yield"
                       ? success()
                       : normalizeOp(op);
          })
          .wasInterrupted())
    return failure();

  SmallVector<LinalgOp> products;
  module.walk([&](Operation *op) {
    if (LinalgOp structured = asStructured(op);
        structured && isMultiplyAdd(structured))
      products.push_back(structured);
  });
  llvm::for_each(products, normalizeProduct);
  return success();
}
