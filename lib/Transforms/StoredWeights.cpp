// %wide = stablehlo.convert %codes
// %w = stablehlo.multiply %wide, %broadcast_scales
//   ->
// %w = fp8.dequantize %codes, %scales {block = array<i64: 1, 0>}

#include "StoredWeights.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::fp8;

LogicalResult fp8::readDequantizeComposites(ModuleOp module) {
  SmallVector<Operation *> composites;
  module.walk([&](Operation *op) {
    auto name = op->getAttrOfType<StringAttr>("name");
    if (name && name == DequantizeOp::getOperationName() &&
        op->getName().stripDialect() == "composite")
      composites.push_back(op);
  });
  for (Operation *op : composites) {
    auto given = op->getAttrOfType<DictionaryAttr>("composite_attributes");
    auto rows = given ? given.getAs<IntegerAttr>("rows") : nullptr,
         cols = given ? given.getAs<IntegerAttr>("cols") : nullptr;
    auto type = op->getNumResults() == 1
                    ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                    : nullptr;
    if (!rows || !cols || !type || op->getNumOperands() != 2)
      return op->emitError("expected the composite 'fp8.dequantize' to take "
                           "codes and scales, and to have the attributes "
                           "'rows' and 'cols'");
    OpBuilder b(op);
    BlockShape block{rows.getValue().getSExtValue(),
                     cols.getValue().getSExtValue()};
    auto wide = DequantizeOp::create(
        b, op->getLoc(), type, op->getOperand(0), op->getOperand(1),
        block.getAttr(b.getContext(), type.getRank()));
    if (failed(verify(wide)))
      return failure();
    op->replaceAllUsesWith(wide);
    op->erase();
  }
  return success();
}

static bool holdsCodes(Value value) {
  Type element = getElementTypeOrSelf(value);
  return isa<FloatType>(element) && findFormat(element);
}

/// The codes that `value` widens, if they are given to the graph.
static Value findCodes(const Host &host, Value value) {
  std::optional<View> view = host.getView(value);
  if (!view || view->kind != View::Kind::Convert || !holdsCodes(view->source) ||
      !isa<Float32Type, BFloat16Type, Float16Type>(
          getElementTypeOrSelf(value)) ||
      typeOf(value).getRank() < 2 || !typeOf(value).hasStaticShape() ||
      typeOf(value).getNumElements() == 0)
    return nullptr;
  Value root = Origin::trace(host, view->source).root;
  Operation *op = root.getDefiningOp();
  if (op && op->getNumResults() == 1 && host.getFixedStart(root))
    op = Origin::trace(host, op->getOperand(0)).root.getDefiningOp();
  return !op || op->getNumOperands() == 0 ? view->source : nullptr;
}

/// Takes `input` back through broadcasts. Its axes of size 1 become -1.
static Pointwise::Input stripBroadcasts(const Host &host,
                                        Pointwise::Input input) {
  for (;;) {
    for (auto [axis, size] :
         llvm::zip_equal(input.axes, typeOf(input.value).getShape()))
      axis = size == 1 ? -1 : axis;
    std::optional<Pointwise> outer = host.getPointwise(input.value);
    if (!outer || outer->inputs.size() != 1 ||
        !outer->formula->getBlock().empty())
      return input;
    Pointwise::Input inner = outer->inputs.front();
    for (auto [axis, size] :
         llvm::zip_equal(inner.axes, typeOf(inner.value).getShape()))
      axis = size == 1 ? -1 : input.axes[axis];
    input = inner;
  }
}

/// `scales` is null for 1.
static void replace(const Host &host, Value wide, Value codes, Value scales,
                    BlockShape block) {
  std::unique_ptr<HostBuilder> b = host.makeBuilder(wide.getDefiningOp());
  ArrayRef<int64_t> shape = typeOf(wide).getShape();
  codes =
      b->reshape(codes, ArrayRef<int64_t>{llvm::product_of(shape.drop_back()),
                                          shape.back()});
  DenseI64ArrayAttr attr = block.getAttr(b->getContext(), 2);
  RankedTensorType type = getScaleType(codes.getType(), attr, b->getF32Type());
  scales =
      scales ? b->reshape(b->convert(scales, b->getF32Type()), type.getShape())
             : b->constant(DenseElementsAttr::get(type, 1.0f));
  Value matrix = DequantizeOp::create(
      *b, typeOf(codes).clone(getElementTypeOrSelf(wide)), codes, scales, attr);
  wide.replaceAllUsesWith(b->reshape(matrix, shape));
}

/// One scale serves a tensor of any rank, or a row or a column of a matrix.
static void readScaled(const Host &host, Value wide) {
  std::optional<Pointwise> product = host.getPointwise(wide);
  if (!product || product->inputs.size() != 2 ||
      !llvm::hasSingleElement(product->formula->getBlock()) ||
      !isa<arith::MulFOp>(product->formula->getBlock().front()))
    return;
  for (unsigned side : {0, 1}) {
    const Pointwise::Input &widened = product->inputs[side];
    Value codes = findCodes(host, widened.value);
    if (!codes || widened.value.getType() != wide.getType() ||
        !llvm::is_sorted(widened.axes))
      continue;
    auto [scales, axes] = stripBroadcasts(host, product->inputs[1 - side]);
    llvm::erase(axes, -1);
    if (axes.empty())
      return replace(host, wide, codes, scales, {});
    if (axes.size() == 1 && typeOf(wide).getRank() == 2)
      return replace(host, wide, codes, scales,
                     axes[0] == 0 ? BlockShape{1, BlockShape::kWhole}
                                  : BlockShape{BlockShape::kWhole, 1});
  }
}

void fp8::findDequantizations(func::FuncOp entry, const Host &host) {
  SmallVector<Operation *> products;
  bool hasCodes = false;
  entry.walk([&](Operation *op) {
    hasCodes |= llvm::any_of(op->getOperands(), holdsCodes);
    if (op->getNumOperands() >= 2 && host.getContraction(op))
      products.push_back(op);
  });
  for (Operation *op :
       hasCodes ? ArrayRef(products) : ArrayRef<Operation *>()) {
    for (unsigned side : {0, 1}) {
      SmallVector<Step> path = findPath(host, op->getOperand(side), op);
      const Step *widening = llvm::find_if(path, [&](const Step &step) {
        return step.is(View::Kind::Convert) && findCodes(host, step.result);
      });
      if (widening != path.end())
        replace(host, widening->result, widening->view.source, nullptr, {});
      else
        readScaled(host,
                   path.empty() ? op->getOperand(side) : path[0].view.source);
    }
  }
}

bool fp8::canHoist(const Product &product, ArrayRef<Step> path,
                   const Origin &origin) {
  Operation *op = product.dot.op;
  return llvm::none_of(
             path,
             [](const Step &step) { return step.is(View::Kind::Fence); }) &&
         isInScope(origin.root, op) && typeOf(origin.root).hasStaticShape() &&
         origin.slices.size() <= product.slices.size() &&
         // The path's own indices choose the codes, so that a wrong site
         // cannot.
         llvm::equal(origin.slices,
                     ArrayRef(product.slices).take_back(origin.slices.size()),
                     [&](Slice own, Slice ofSite) {
                       return own.count == ofSite.count &&
                              isInScope(own.index, op);
                     });
}

/// Whether `pieces` are all of one axis of the root, in its order.
static bool isAxis(ArrayRef<Piece> pieces, int64_t axis, int64_t size) {
  for (Piece piece : pieces) {
    if (piece.axis != axis || piece.stride * piece.size != size)
      return false;
    size = piece.stride;
  }
  return size == 1;
}

/// The product's view of blocks that must stay whole; nothing if they cannot.
static std::optional<BlockShape> orient(DequantizeOp op, const Origin &origin,
                                        const Contraction &dot, unsigned side) {
  if (!op.getBlockAttr())
    return BlockShape();
  ArrayRef<int64_t> shape = op.getType().getShape();
  int64_t last = op.getType().getRank() - 1;
  Axes summed = dot.contracted[side];
  llvm::sort(summed);
  Pieces batch = origin.slicedPieces,
         rows = origin.getPieces(dot.getFree(side)),
         cols = origin.getPieces(summed);
  batch.append(origin.getPieces(dot.batch[side]));
  bool isStack = !origin.slices.empty() || !dot.batch[side].empty();
  if (isStack != (last == 2) || !isAxis(batch, 0, isStack ? shape[0] : 1))
    return std::nullopt;
  BlockShape block = BlockShape::get(op.getBlockAttr());
  auto isMatrix = [&](ArrayRef<Piece> outer, ArrayRef<Piece> inner) {
    return !outer.empty() && isAxis(outer, last - 1, shape[last - 1]) &&
           !inner.empty() && isAxis(inner, last, shape[last]);
  };
  if (isMatrix(rows, cols))
    return block;
  return isMatrix(cols, rows) ? std::optional(block.transposed())
                              : std::nullopt;
}

std::optional<StoredWeight> StoredWeight::find(const Product &product,
                                               const Host &host) {
  const TensorRole *weight = llvm::find(product.tensors, TensorRole::Weight);
  if (!product.site || product.site->isAttention() ||
      weight == std::end(product.tensors))
    return std::nullopt;
  unsigned side = weight - product.tensors;
  Operation *user = product.dot.op;
  auto op = product.origins[side].root.getDefiningOp<DequantizeOp>();
  if (!op) {
    auto entry = user->getParentOfType<func::FuncOp>();
    std::optional<uint64_t> argument = product.site->op.getArgument();
    bool isCodes = argument && *argument < entry.getNumArguments() &&
                   holdsCodes(entry.getArgument(*argument));
    return isCodes ? std::optional(StoredWeight()) : std::nullopt;
  }
  SmallVector<Step> path = findPath(host, user->getOperand(side), user);
  std::optional<Origin> origin =
      Origin::replay(host, path, user->getOperand(side));
  bool isUsable = origin && canHoist(product, path, *origin);
  std::optional<BlockShape> block =
      isUsable ? orient(op, *origin, product.dot, side) : std::nullopt;
  return block ? StoredWeight{op, *block} : StoredWeight();
}
