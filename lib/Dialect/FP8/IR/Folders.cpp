// Folds ops on constants, with the formulas that the back ends use.

#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// Elements as their bits.
using Elements = std::vector<uint32_t>;

static Elements readBits(DenseElementsAttr constant) {
  size_t width = constant.getElementType().getIntOrFloatBitWidth() / 8;
  size_t stride = constant.isSplat() ? 0 : width;
  Elements elements(constant.getNumElements());
  const char *data = constant.getRawData().data();
  for (size_t i = 0; i < elements.size(); ++i)
    std::memcpy(&elements[i], data + i * stride, width);
  return elements;
}

static DenseElementsAttr writeBits(Type type, const Elements &elements) {
  size_t width = getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8;
  std::vector<char> data(elements.size() * width);
  for (size_t i = 0; i < elements.size(); ++i)
    std::memcpy(&data[i * width], &elements[i], width);
  return DenseElementsAttr::getFromRawBuffer(cast<ShapedType>(type), data);
}

static Elements convert(Elements elements, FloatType from, FloatType to) {
  if (from == to)
    return elements;
  for (uint32_t &bits : elements) {
    APFloat value(from.getFloatSemantics(), APInt(from.getWidth(), bits));
    bool isInexact;
    value.convert(to.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &isInexact);
    bits = value.bitcastToAPInt().getZExtValue();
  }
  return elements;
}

static Elements readWide(DenseElementsAttr constant) {
  return convert(readBits(constant), cast<FloatType>(constant.getElementType()),
                 Float32Type::get(constant.getContext()));
}

/// Calls `visit(element, block)` with the row-major index of each.
template <typename Visit>
static void forEachElement(ShapedType matrix, DenseI64ArrayAttr attr,
                           Visit visit) {
  BlockShape block = BlockShape::get(attr);
  int64_t rows = matrix.getShape().take_back(2)[0],
          cols = matrix.getShape().back();
  int64_t height = block.rows ? block.rows : rows,
          width = block.cols ? block.cols : cols;
  for (int64_t i = 0, count = matrix.getNumElements(); i < count; ++i) {
    int64_t batch = attr ? i / cols / rows : 0;
    int64_t row =
        batch * llvm::divideCeil(rows, height) + i / cols % rows / height;
    visit(i, row * llvm::divideCeil(cols, width) + i % cols / width);
  }
}

/// Each element's scale.
static Elements spread(DenseElementsAttr scales, ShapedType matrix,
                       DenseI64ArrayAttr block) {
  Elements perBlock = readBits(scales), perElement(matrix.getNumElements());
  forEachElement(matrix, block, [&](int64_t element, int64_t index) {
    perElement[element] = perBlock[index];
  });
  return perElement;
}

/// The operands as dense constants; empty unless all are, and all results have
/// a static shape.
static SmallVector<DenseElementsAttr> getConstants(Operation *op,
                                                   ArrayRef<Attribute> values) {
  if (getGroups(op) ||
      !llvm::all_of(values, llvm::IsaAndPresentPred<DenseElementsAttr>) ||
      !cast<ShapedType>(op->getResult(0).getType()).hasStaticShape())
    return {};
  return llvm::map_to_vector(values, llvm::CastTo<DenseElementsAttr>);
}

OpFoldResult AmaxOp::fold(FoldAdaptor adaptor) {
  auto constants = getConstants(*this, adaptor.getOperands());
  if (constants.empty())
    return {};
  Formula formula(getLoc(), getType().getElementType(),
                  [](ImplicitLocOpBuilder &b, ValueRange in) {
                    return SmallVector<Value>{buildMagnitude(b, in[0])};
                  });
  Elements magnitudes = formula.evaluate({readWide(constants[0])})[0];
  Elements amax(getType().getNumElements());
  forEachElement(constants[0].getType(), getBlockAttr(),
                 [&](int64_t element, int64_t block) {
                   amax[block] = std::max(amax[block], magnitudes[element]);
                 });
  return writeBits(getType(), amax);
}

LogicalResult ScaleOp::fold(FoldAdaptor adaptor,
                            SmallVectorImpl<OpFoldResult> &results) {
  auto constants = getConstants(*this, adaptor.getOperands());
  if (constants.empty())
    return failure();
  SmallVector<Elements> inputs = llvm::map_to_vector(constants, readBits);
  SmallVector<Type> types(inputs.size(), constants[0].getElementType());
  Formula formula(getLoc(), types, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Scales scales = buildScale(b, *this, in);
    return SmallVector<Value>{scales.scale, scales.scaleInv};
  });
  for (auto [type, elements] : llvm::zip_equal(
           getResultTypes(),
           formula.evaluate(llvm::to_vector_of<ArrayRef<uint32_t>>(inputs))))
    results.push_back(writeBits(type, elements));
  return success();
}

OpFoldResult QuantizeOp::fold(FoldAdaptor adaptor) {
  auto constants = getConstants(*this, adaptor.getOperands());
  if (constants.empty())
    return {};
  Type f32 = Float32Type::get(getContext());
  Formula formula(
      getLoc(), {f32, f32}, [&](ImplicitLocOpBuilder &b, ValueRange in) {
        return SmallVector<Value>{buildQuantize(
            b, in[0], in[1], getFormat(getType()), Casts::Emulated)};
      });
  Elements scales = spread(constants[1], getType(), getBlockAttr());
  return writeBits(getType(),
                   formula.evaluate({readWide(constants[0]), scales})[0]);
}

OpFoldResult DequantizeOp::fold(FoldAdaptor adaptor) {
  auto constants = getConstants(*this, adaptor.getOperands());
  if (constants.empty())
    return {};
  Builder builder(getContext());
  Type byte = builder.getI8Type(), scale = constants[1].getElementType();
  Formula formula(
      getLoc(), {byte, scale.isF32() ? scale : byte},
      [&](ImplicitLocOpBuilder &b, ValueRange in) {
        return SmallVector<Value>{buildDequantize(
            b, in[0], in[1], getFormat(getInput().getType()), Casts::Emulated)};
      });
  Elements scales = spread(constants[1], getType(), getBlockAttr());
  Elements wide = formula.evaluate({readBits(constants[0]), scales})[0];
  return writeBits(getType(),
                   convert(std::move(wide), builder.getF32Type(),
                           cast<FloatType>(getType().getElementType())));
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (auto inner = getInput().getDefiningOp<TransposeOp>();
      inner && !inner.getGroups() && !getGroups())
    return inner.getInput();
  auto constants = getConstants(*this, adaptor.getOperands());
  if (constants.empty())
    return {};
  Elements in = readBits(constants[0]), out(in.size());
  size_t rows = getType().getShape().take_back(2)[0],
         cols = getType().getShape().back();
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = in[i - i % (rows * cols) + i % cols * rows + i / cols % rows];
  return writeBits(getType(), out);
}
