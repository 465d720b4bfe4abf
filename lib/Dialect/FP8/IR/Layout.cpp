#include "fp8/Dialect/FP8/IR/Layout.h"
#include "llvm/ADT/TypeSwitch.h"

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
                                   Type element, Value groups) {
  if (groups) {
    ArrayRef<int64_t> sizes = cast<ShapedType>(matrix).getShape();
    auto [rows, cols] = BlockShape::get(block);
    return RankedTensorType::get(
        {countGroupedBlocks(sizes[0], rows, groups),
         block ? getScaleType(matrix, block, element).getDimSize(1) : 1},
        element);
  }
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

Value fp8::getGroups(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<AmaxOp, QuantizeOp, DequantizeOp, TransposeOp, DotOp>(
          [](auto each) { return each.getGroups(); })
      .Default(Value());
}

int64_t fp8::countGroupedBlocks(int64_t size, int64_t extent, Value groups) {
  int64_t count = typeOf(groups).getDimSize(0) + 1;
  if (extent == BlockShape::kWhole)
    return count;
  return extent == 1 || ShapedType::isDynamic(size) ? size
                                                    : size / extent + count;
}

template <typename Op>
static Scores readScores(Op op) {
  auto asSigned = [](IntegerAttr offset) {
    return offset ? std::optional(offset.getInt()) : std::nullopt;
  };
  Scores scores{op.getQ(),
                op.getQInv(),
                op.getK(),
                op.getKInv(),
                op.getV(),
                op.getVInv(),
                op.getBias(),
                op.getFactor().convertToFloat(),
                asSigned(op.getFirstKeyAttr()),
                asSigned(op.getLastKeyAttr()),
                int64_t(op.getBiasRepeat())};
  if constexpr (!std::is_same_v<Op, AttentionOp>) {
    scores.grad = op.getGrad();
    scores.gradInv = op.getGradInv();
    scores.max = op.getMax();
    scores.sum = op.getSum();
    scores.delta = op.getDelta();
  }
  return scores;
}

std::optional<Scores> Scores::get(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Scores>>(op)
      .Case<AttentionOp, AttentionGradOp, AttentionAmaxOp>(
          [](auto each) { return readScores(each); })
      .Default(std::nullopt);
}

bool Scores::operator==(const Scores &other) const {
  auto list = [](const Scores &s) {
    return std::tuple(s.q, s.qInv, s.k, s.kInv, s.v, s.vInv, s.bias, s.factor,
                      s.firstKey, s.lastKey, s.biasRepeat, s.grad, s.gradInv,
                      s.max, s.sum, s.delta);
  };
  return list(*this) == list(other);
}

Granularity fp8::getGranularity(BlockShape lhs, BlockShape rhs) {
  if (lhs.cols != BlockShape::kWhole)
    return lhs.cols == 32 ? Granularity::Mx : Granularity::Block;
  return lhs.isPerTensor() && rhs.isPerTensor() ? Granularity::Tensor
                                                : Granularity::Row;
}
