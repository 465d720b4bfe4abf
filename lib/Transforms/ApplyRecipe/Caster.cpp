#include "Caster.h"
#include "../Residuals.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

static bool isLocal(const Step &step) {
  return step.is(View::Kind::Convert) || step.is(View::Kind::Transpose) ||
         step.is(View::Kind::Reshape);
}

static bool hasStep(ArrayRef<Step> path, View::Kind kind) {
  return llvm::any_of(path, [&](const Step &step) { return step.is(kind); });
}

bool Caster::feedsOnlyConverted(Value value) const {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (auto found = selection.decisions.find(user);
        found != selection.decisions.end())
      return found->second.isConverted() && found->second.keptSlices.empty();

    return user->getNumResults() == 1 && host.getView(user->getResult(0)) &&
           feedsOnlyConverted(user->getResult(0));
  });
}

/// A residual is quantized in the forward loop, and stacked as FP8, if the wide
/// stack then goes away.
bool Caster::paysToStack(ArrayRef<Step> path, const Origin &origin) const {
  ArrayRef<Step> rest = path.drop_while(isLocal);
  if (rest.empty() || rest.front().kind != Step::Kind::Stack ||
      hasStep(path, View::Kind::Barrier) ||
      !typeOf(origin.root).hasStaticShape())
    return false;
  auto read = llvm::find_if(llvm::reverse(path), [](const Step &step) {
    return step.is(View::Kind::Index);
  });
  return feedsOnlyConverted(read->result);
}

static bool isOuter(Piece a, Piece b) {
  return a.axis != b.axis ? a.axis < b.axis : a.stride > b.stride;
}

Value Caster::buildMatrix(Value root, Pieces batch, Pieces rows, Pieces cols,
                          bool isBatched) {
  Sizes rootSizes = b.getSizes(root), sizes;
  auto getPieceSize = [&](Piece piece) -> Size {
    return ShapedType::isDynamic(piece.size) ? rootSizes[piece.axis]
                                             : b.getIndexAttr(piece.size);
  };
  Pieces wanted;
  for (const Pieces &group : {batch, rows, cols}) {
    wanted.append(group);
    sizes.push_back(b.multiply(llvm::map_to_vector(group, getPieceSize)));
  }
  if (!llvm::is_sorted(wanted, isOuter)) {
    Pieces stored = wanted;
    llvm::sort(stored, isOuter);
    root = b.transpose(
        b.reshape(root, llvm::map_to_vector(stored, getPieceSize)),
        llvm::map_to_vector(wanted, [&](Piece piece) -> int64_t {
          return llvm::lower_bound(stored, piece, isOuter) - stored.begin();
        }));
  }
  return b.reshape(root, ArrayRef(sizes).drop_front(!isBatched));
}

/// The root with the roundings that the path applies, and no last widening.
static Value applyConversions(HostBuilder &b, Value root, ArrayRef<Step> path) {
  SmallVector<Type> types{getElementTypeOrSelf(root)};
  for (const Step &step : path)
    if (step.is(View::Kind::Convert))
      types.push_back(getElementTypeOrSelf(step.result));
  if (types.size() > 1 && types.back().isF32() &&
      isa<BFloat16Type, Float16Type>(types.end()[-2]))
    types.pop_back();
  for (Type type : types)
    root = b.convert(root, type);
  return root;
}

Matrix Caster::place(const Product &product, unsigned side,
                     ArrayRef<int64_t> contracted, bool mayMove) {
  Operation *op = product.dot.op;
  Value operand = op->getOperand(side);
  Matrix matrix{nullptr, op};
  matrix.isWeight = product.tensors[side] == TensorRole::Weight;
  matrix.chosen = product.slices;
  if (!matrix.isWeight)
    matrix.groups = product.dot.groups;

  // The longest part of the path that can be used; the empty one always can.
  SmallVector<Step> whole = findPath(host, operand, op);
  ArrayRef<Step> path = whole;
  std::optional<Origin> origin;
  for (;; path = path.drop_front()) {
    if (!(origin = Origin::replay(host, path, operand)))
      continue;
    if (mayMove && matrix.isWeight && canHoist(product, path, *origin)) {
      matrix.anchor = origin->root.getParentBlock()->findAncestorOpInBlock(*op);
      matrix.stacked = origin->slices;
      matrix.chosen.pop_back_n(matrix.stacked.size());
      break;
    }
    if (const Product *twin =
            mayMove && !product.dot.groups && paysToStack(path, *origin)
                ? findForwardTwin(host, *product.site, path)
                : nullptr) {
      matrix.anchor = &twin->dot.op->getBlock()->back();
      matrix.chosen = twin->slices;
      matrix.crossing.assign(path.begin(), path.end());
      break;
    }
    if (llvm::all_of(path, isLocal))
      break;
  }

  Pieces batch = origin->slicedPieces,
         rows = origin->getPieces(product.dot.getFree(side)),
         cols = origin->getPieces(contracted);
  batch.append(origin->getPieces(product.dot.batch[side]));
  // The codes are transposed rather than the wide values, so that all products
  // of a tensor start from the same matrix.
  matrix.isTransposed =
      !rows.empty() &&
      (cols.empty() || isOuter(*llvm::max_element(cols, isOuter),
                               *llvm::max_element(rows, isOuter)));
  if (matrix.groups)
    matrix.isTransposed = contracted.front() == 0;
  if (matrix.isTransposed)
    std::swap(rows, cols);
  b.setInsertionPoint(matrix.anchor);
  Value root = matrix.isWeight && selection[product].stored
                   ? selection[product].stored->op->getOperand(0)
                   : applyConversions(b, origin->root, path);
  matrix.value =
      buildMatrix(root, batch, rows, cols,
                  !matrix.stacked.empty() || !product.dot.batch[side].empty());
  return matrix;
}

Value Caster::buildIndex(ArrayRef<Slice> slices) {
  Value index;
  for (Slice slice : slices) {
    Value next = b.convert(host.bringInScope(b, slice.index), b.getI32Type());
    // The model's own slices clamp each index, before they are combined.
    if (slices.size() > 1)
      next = b.clamp(next, slice.count);
    index = index ? b.multiplyAdd(index, slice.count, next) : next;
  }
  return index;
}

DenseI64ArrayAttr Caster::getBlock(const Matrix &matrix,
                                   const Scaling &scaling) {
  BlockShape block = scaling.recipe.block;
  if (scaling.ignoresBatch && block.isPerTensor())
    return nullptr;
  return (matrix.isTransposed ? block.transposed() : block)
      .getAttr(b.getContext(), typeOf(matrix.value).getRank());
}

Value Caster::buildAmax(const Matrix &matrix, const Scaling &scaling) {
  b.setInsertionPoint(matrix.anchor);
  DenseI64ArrayAttr block = getBlock(matrix, scaling);
  return AmaxOp::create(b,
                        getScaleType(matrix.value.getType(), block,
                                     b.getF32Type(), matrix.groups),
                        matrix.value, matrix.groups, block);
}

/// Rows past the last group have a scale, but no state.
static Value resizeGroups(HostBuilder &b, Value scales, int64_t change) {
  Sizes sizes =
      b.getSizes(ArrayRef<int64_t>{typeOf(scales).getDimSize(0) + change, 1});
  return change > 0 ? b.pad(scales, sizes) : b.slice(scales, {0, 0}, sizes);
}

/// Takes a result of a cast through the stacks between it and the product.
Value Caster::bringToProduct(Value value, const Product &product,
                             const Matrix &matrix, bool isPerTensor) {
  if (matrix.stacked.empty() && matrix.crossing.empty())
    return value;
  // XLA on the CPU widens 8-bit floats to move them, and moves bytes as they
  // are.
  Type element = getElementTypeOrSelf(value);
  b.setInsertionPoint(matrix.anchor);
  if (!element.isF32())
    value = b.bitcast(value, b.getI8Type());

  value = carry(b, value, matrix.crossing);
  if (!matrix.stacked.empty()) {
    SmallVector<int64_t> shape{countSlices(matrix.stacked)};
    bool isBatched = !product.dot.batch[1].empty();
    if (isBatched)
      shape.push_back(product.site->batch);
    if (isBatched || !isPerTensor)
      llvm::append_range(shape, typeOf(value).getShape().drop_front());
    value = b.reshape(value, shape);
    b.setInsertionPoint(product.dot.op);
    value = b.readEntry(value, buildIndex(matrix.stacked));
  }
  b.setInsertionPoint(product.dot.op);
  return b.bitcast(value, element);
}

/// At the product, so that a weight counts as unused if its branch is not
/// taken.
void Caster::record(const Product &product, const Matrix &matrix,
                    const Scaling &scaling) {
  if (!scaling.record)
    return;
  Value amax = bringToProduct(buildAmax(matrix, scaling), product, matrix,
                              /*isPerTensor=*/true);
  b.setInsertionPoint(product.dot.op);
  recordAmax(product, scaling,
             matrix.groups ? resizeGroups(b, amax, -1) : amax);
}

void Caster::recordAmax(const Product &product, const Scaling &scaling,
                        Value amax) {
  if (scaling.record)
    RecordAmaxOp::create(b, amax, scaling.record, buildIndex(product.slices));
}

static ScaleOp buildCurrentScale(HostBuilder &b, const TensorRecipe &recipe,
                                 Value amax) {
  bool isRatio = recipe.rule == ScaleRule::Ratio;
  Type inverse = isRatio ? Type(b.getF32Type()) : b.getF8E8M0Type();
  return ScaleOp::create(b, amax.getType(), typeOf(amax).clone(inverse),
                         recipe.rule, amax, b.getF32FloatAttr(recipe.target),
                         isRatio && recipe.epsilon > 0
                             ? b.getF32FloatAttr(recipe.epsilon)
                             : nullptr,
                         isRatio && recipe.pow2);
}

/// The tensor's own amax decides where no scale is stored yet, and where the
/// stored one would clip a weight.
static ScaleOp buildDelayedScale(HostBuilder &b, const TensorRecipe &recipe,
                                 Value stored, Value amax, bool isWeight) {
  float target = std::ldexp(recipe.target, -recipe.margin),
        largest = getLargest(recipe.format);
  return ScaleOp::create(
      b, stored.getType(), stored.getType(), ScaleRule::Stored, stored, amax,
      b.getF32FloatAttr(isWeight ? std::min(target, largest) : target),
      /*epsilon=*/nullptr, recipe.pow2,
      isWeight ? b.getF32FloatAttr(largest) : nullptr);
}

Value Caster::readScale(const Product &product, const Scaling &scaling,
                        Value amax) {
  Value stored = ReadScaleOp::create(b, amax.getType(), scaling.read,
                                     buildIndex(product.slices));
  return buildDelayedScale(b, scaling.recipe, stored, amax, /*isWeight=*/false)
      .getScale();
}

Quantized Caster::takeCodes(const Product &product, const Matrix &matrix) {
  auto [op, block] = *selection[product].stored;
  b.setInsertionPoint(matrix.anchor);
  Value codes = matrix.value, scaleInv = op.getScaleInv();
  if (typeOf(codes).getRank() == 3 && !op.getBlockAttr())
    scaleInv = b.broadcast(scaleInv, b.getSizes(ArrayRef<int64_t>{
                                         typeOf(codes).getDimSize(0), 1, 1}));
  if (matrix.isTransposed) {
    codes = TransposeOp::create(b, codes);
    scaleInv =
        block.isPerTensor() ? scaleInv : TransposeOp::create(b, scaleInv);
  }
  codes = bringToProduct(codes, product, matrix, /*isPerTensor=*/false);
  return {codes, bringToProduct(scaleInv, product, matrix, block.isPerTensor()),
          block.getAttr(b.getContext(), typeOf(codes).getRank())};
}

Quantized Caster::quantize(const Product &product, const Matrix &matrix,
                           const Scaling &scaling) {
  const TensorRecipe &recipe = scaling.recipe;
  RankedTensorType type = typeOf(matrix.value);
  DenseI64ArrayAttr block = getBlock(matrix, scaling);
  b.setInsertionPoint(matrix.anchor);
  Value stored;
  if (recipe.isStateful()) {
    RankedTensorType slots = getScaleType(type, block, b.getF32Type());
    if (matrix.groups)
      slots = slots.clone({typeOf(matrix.groups).getDimSize(0), 1});
    stored =
        ReadScaleOp::create(b, slots, scaling.read, buildIndex(matrix.chosen));
    stored = matrix.groups ? resizeGroups(b, stored, 1) : stored;
  }
  Value amax =
      scaling.sharedAmax ? scaling.sharedAmax : buildAmax(matrix, scaling);
  ScaleOp scale =
      stored ? buildDelayedScale(b, recipe, stored, amax, matrix.isWeight)
             : buildCurrentScale(b, recipe, amax);
  auto cast = QuantizeOp::create(
      b, type.clone(getCodeType(b.getContext(), recipe.format)), matrix.value,
      scale.getScale(), matrix.groups, block);
  if (matrix.isWeight)
    cast->setAttr(kWeightAttr, b.getUnitAttr());
  Value codes = cast, scaleInv = scale.getScaleInv();
  if (scaling.observed)
    ObserveOp::create(b, scaling.role, matrix.value, codes, scaleInv,
                      buildIndex(matrix.chosen), matrix.groups, block,
                      scaling.observed,
                      type.getRank() == 3 && !scaling.ignoresBatch,
                      recipe.isStateful() && !recipe.warmsUp);
  bool isPerTensor = recipe.block.isPerTensor();
  if (matrix.isTransposed && matrix.groups) {
    codes = TransposeOp::create(b, codes, matrix.groups,
                                getSlot(recipe.block.cols));
    scaleInv = TransposeOp::create(b, scaleInv);
  } else if (matrix.isTransposed) {
    codes = TransposeOp::create(b, codes);
    scaleInv = isPerTensor ? scaleInv : TransposeOp::create(b, scaleInv);
  }
  record(product, matrix, scaling);

  codes = bringToProduct(codes, product, matrix, /*isPerTensor=*/false);
  return {codes, bringToProduct(scaleInv, product, matrix, isPerTensor),
          block ? recipe.block.getAttr(b.getContext(), typeOf(codes).getRank())
                : nullptr};
}
