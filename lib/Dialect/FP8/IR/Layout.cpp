#include "fp8/Dialect/FP8/IR/Layout.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

Format fp8::getFormat(Type codes) {
  Type element = getElementTypeOrSelf(codes);
  if (isa<Float8E4M3FNType>(element))
    return Format::E4M3;
  return isa<Float8E5M2Type>(element) ? Format::E5M2 : Format::HiF8;
}

Type fp8::getCodeType(MLIRContext *context, Format format) {
  switch (format) {
  case Format::E4M3:
    return Float8E4M3FNType::get(context);
  case Format::E5M2:
    return Float8E5M2Type::get(context);
  case Format::HiF8:
    return IntegerType::get(context, 8);
  }
  llvm_unreachable("every format is handled");
}

float fp8::getLargest(Format format) {
  switch (format) {
  case Format::E4M3:
    return 448;
  case Format::E5M2:
    return 57344;
  case Format::HiF8:
    return 32768;
  }
  llvm_unreachable("every format is handled");
}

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
