// Under weight-only, one CPU multiplies the wide input by the codes:
//   %y = fp8.dot %x, %ones, %w_codes, %w_inv
// On a GPU or several devices, the host multiplies a widened weight:
//   %y = matmul(%x, fp8.dequantize(%w_codes, %w_inv))

#include "Rewriter.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// Of the blocks along K that the kernel is fast with.
constexpr int64_t kLengths[] = {BlockShape::kWhole, 32, 64, 128};

bool Rewriter::hasWideKernel(const Quantized &weight) const {
  int64_t length = BlockShape::get(weight.block).cols;
  return !selection.options.gpu && devices.partitions * devices.replicas == 1 &&
         devices.meshAxes.empty() && typeOf(weight.codes).hasStaticShape() &&
         llvm::is_contained(kLengths, length);
}

static Value swapLastAxes(HostBuilder &b, Value matrix, bool swaps) {
  auto axes = llvm::to_vector(llvm::seq(typeOf(matrix).getRank()));
  if (swaps)
    std::swap(axes.end()[-2], axes.end()[-1]);
  return b.transpose(matrix, axes);
}

static DotOp buildDot(HostBuilder &b, Value input, const Quantized &weight,
                      Value groups, Type element) {
  RankedTensorType type = typeOf(input);
  DenseI64ArrayAttr block =
      BlockShape{BlockShape::kWhole, BlockShape::get(weight.block).cols}
          .getAttr(b.getContext(), type.getRank());
  ArrayRef<int64_t> weightShape = typeOf(weight.codes).getShape();
  Value ones = b.constant(DenseElementsAttr::get(
      getScaleType(type.clone(weightShape.take_back(type.getRank())), block,
                   b.getF32Type(), groups),
      1.0f));
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = typeOf(weight.codes).getShape().end()[-2];
  return DotOp::create(b, RankedTensorType::get(shape, element), input, ones,
                       weight.codes, weight.scaleInv, groups, block,
                       weight.block,
                       /*split_accumulator=*/true);
}

/// The host's own product of experts, with a weight of [G, N, K] for its own.
Value Rewriter::multiplyInHost(const Product &product, Value weight) {
  Operation *original = originals.at(product.dot.op);
  weight = b.transpose(weight, {0, 2, 1});
  if (Value own = product.dot.op->getOperand(1); own != original->getOperand(1))
    weight = b.transpose(
        weight, invertPermutationVector(host.getView(own)->permutation));
  Operation *copy = b.clone(*original);
  copy->setOperand(
      1, b.convert(weight, getElementTypeOrSelf(copy->getOperand(1))));
  return copy->getResult(0);
}

Rewriter::Result Rewriter::multiplyWideInput(const Product &product) {
  Operation *op = product.dot.op;
  unsigned side = product.tensors[1] == TensorRole::Weight;
  Matrix placed = place(product, 1 - side, /*mayMove=*/false);
  Type element = getElementTypeOrSelf(op->getOperand(1 - side));
  Value input =
      b.convert(swapLastAxes(b, placed.value, placed.isTransposed), element);
  Quantized weight = prepare(product, side);
  b.setInsertionPoint(op);

  Value replaced = op->getResult(0);
  if (hasWideKernel(weight)) {
    DotOp dot = buildDot(b, input, weight, product.dot.groups,
                         getResultElement(product, replaced));
    markProduct(dot, product);
    return {&product, swapLastAxes(b, dot, side == 0), replaced};
  }
  Value wide =
      DequantizeOp::create(b, typeOf(weight.codes).clone(element), weight.codes,
                           weight.scaleInv, weight.block);
  if (product.dot.groups)
    return {&product, multiplyInHost(product, wide), replaced};
  return {&product,
          b.matmul(side ? input : wide, side ? wide : input,
                   product.dot.isPrecise, getElementTypeOrSelf(replaced)),
          replaced};
}
