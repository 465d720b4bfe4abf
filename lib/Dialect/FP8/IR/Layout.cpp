#include "fp8/Dialect/FP8/IR/Layout.h"

using namespace mlir;
using namespace mlir::fp8;

BlockShape BlockShape::get(DenseI64ArrayAttr block) {
  if (!block)
    return {};
  ArrayRef<int64_t> extents = block.asArrayRef().take_back(2);
  return {extents[0], extents[1]};
}

DenseI64ArrayAttr BlockShape::getAttr(MLIRContext *context,
                                      int64_t rank) const {
  if (rank == 3)
    return DenseI64ArrayAttr::get(context, {1, rows, cols});
  return isPerTensor() ? nullptr
                       : DenseI64ArrayAttr::get(context, {rows, cols});
}

RankedTensorType fp8::getScaleType(Type matrix, DenseI64ArrayAttr block,
                                   Type element) {
  SmallVector<int64_t> shape;
  if (!block)
    return RankedTensorType::get(shape, element);
  for (auto [size, extent] :
       llvm::zip_equal(cast<ShapedType>(matrix).getShape(), block.asArrayRef()))
    shape.push_back(extent == BlockShape::kWhole ? 1
                    : ShapedType::isDynamic(size)
                        ? size
                        : llvm::divideCeilSigned(size, extent));
  return RankedTensorType::get(shape, element);
}

Granularity fp8::getGranularity(BlockShape lhs, BlockShape rhs) {
  if (lhs.cols != BlockShape::kWhole)
    return lhs.cols == 32 ? Granularity::Mx : Granularity::Block;
  return lhs.isPerTensor() && rhs.isPerTensor() ? Granularity::Tensor
                                                : Granularity::Row;
}
