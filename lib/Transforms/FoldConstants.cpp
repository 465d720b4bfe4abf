// %w = stablehlo.constant dense<...> : tensor<16x32xbf16>
// %codes = fp8.quantize %w, %scale        // after fp8.amax and fp8.scale
//   ->
// %codes = arith.constant dense<...> : tensor<16x32xf8E4M3FN>

#include "fp8/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_FOLDCONSTANTS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// Gathers elements of `from`: entry `index` of the result is the element at
/// `first + dot(index, strides)`.
static DenseElementsAttr gather(DenseElementsAttr from, ShapedType type,
                                ArrayRef<int64_t> strides, int64_t first) {
  if (from.isSplat())
    return from.resizeSplat(type);
  size_t width = type.getElementTypeBitWidth() / 8;
  std::vector<char> data(type.getNumElements() * width);
  SmallVector<int64_t> index(type.getRank(), 0);
  for (size_t to = 0; to < data.size(); to += width) {
    std::memcpy(&data[to], &from.getRawData()[first * width], width);
    for (int64_t axis = type.getRank() - 1; axis >= 0; --axis) {
      first += strides[axis];
      if (++index[axis] < type.getDimSize(axis))
        break;
      first -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return DenseElementsAttr::getFromRawBuffer(type, data);
}

static DenseElementsAttr convert(DenseElementsAttr from, FloatType to) {
  return from.mapValues(to, [&](APFloat value) {
    bool isInexact;
    value.convert(to.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &isInexact);
    return value.bitcastToAPInt();
  });
}

namespace {
class Folder {
public:
  explicit Folder(const Host &host) : host(host) {}

  void fold(Operation *op) {
    if (!llvm::all_of(op->getOperands(),
                      [&](Value value) { return isConstant(value); }))
      return;
    SmallVector<OpFoldResult> results;
    if (failed(op->fold(llvm::map_to_vector(op->getOperands(),
                                            [&](Value value) -> Attribute {
                                              return evaluate(value);
                                            }),
                        results)))
      return;
    changed.insert(op->getParentOfType<func::FuncOp>());
    std::unique_ptr<HostBuilder> b = host.makeBuilder(op);
    for (auto [from, to] : llvm::zip_equal(op->getResults(), results))
      from.replaceAllUsesWith(
          isa<Value>(to)
              ? cast<Value>(to)
              : b->constant(cast<DenseElementsAttr>(cast<Attribute>(to))));
  }

  /// The functions in which something was folded.
  llvm::SetVector<Operation *> changed;

private:
  /// What `value` is a view of, if that can be evaluated.
  Value getSource(Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type || !type.hasStaticShape() ||
        !isa<FloatType>(type.getElementType()) ||
        type.getElementTypeBitWidth() % 8)
      return nullptr;
    if (host.getFixedStart(value))
      return value.getDefiningOp()->getOperand(0);
    std::optional<View> view = host.getView(value);
    return view && llvm::is_contained({View::Kind::Convert,
                                       View::Kind::Transpose,
                                       View::Kind::Reshape},
                                      view->kind)
               ? view->source
               : nullptr;
  }

  bool isConstant(Value value) {
    // Deeper views than this are not weights, and evaluate recurs.
    for (int depth = 0; value && depth < 64; ++depth, value = getSource(value))
      if (host.getConstant(value))
        return true;
    return false;
  }

  DenseElementsAttr evaluate(Value value) {
    if (DenseElementsAttr known =
            values.lookup_or(value, host.getConstant(value)))
      return known;
    DenseElementsAttr from = evaluate(getSource(value));
    auto type = cast<ShapedType>(value.getType());
    SmallVector<int64_t> strides = computeStrides(from.getType().getShape());
    if (std::optional<int64_t> index = host.getFixedStart(value))
      return values[value] =
                 gather(from, type, strides, *index * strides.front());
    View view = *host.getView(value);
    if (view.kind == View::Kind::Transpose)
      return values[value] = gather(
                 from, type, applyPermutation(strides, view.permutation), 0);
    if (view.kind == View::Kind::Convert)
      return values[value] =
                 convert(from, cast<FloatType>(type.getElementType()));
    return values[value] = from.reshape(type);
  }

  const Host &host;
  DenseMap<Value, DenseElementsAttr> values;
};

struct FoldConstants final
    : fp8::impl::WithHost<fp8::impl::FoldConstantsBase<FoldConstants>> {
  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    Folder folder(*host);
    getOperation().walk([&](Operation *op) {
      // Folding a dequantize would store the wide values again.
      if (isa<AmaxOp, ScaleOp, QuantizeOp, TransposeOp>(op))
        folder.fold(op);
    });
    for (Operation *function : folder.changed)
      if (function)
        removeDeadCode(function, *host);
    if (folder.changed.empty())
      markAllAnalysesPreserved();
  }
};
} // namespace
