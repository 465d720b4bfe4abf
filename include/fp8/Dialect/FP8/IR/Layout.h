// Block shapes: which elements of a quantized matrix share a scale.

#ifndef FP8_DIALECT_FP8_IR_LAYOUT_H
#define FP8_DIALECT_FP8_IR_LAYOUT_H

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Support/Targets.h"

namespace mlir::fp8 {

inline RankedTensorType typeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// The elements of a matrix that share a scale.
struct BlockShape {
  /// An extent that covers its whole axis.
  static constexpr int64_t kWhole = 0;

  int64_t rows = kWhole;
  int64_t cols = kWhole;

  /// Reads an op's `block` attribute, which may be null.
  static BlockShape get(DenseI64ArrayAttr block);
  /// The attribute for a matrix of `rank`; null if one scale serves it all.
  DenseI64ArrayAttr getAttr(MLIRContext *context, int64_t rank) const;

  BlockShape transposed() const { return {cols, rows}; }
  bool isPerTensor() const { return rows == kWhole && cols == kWhole; }
  /// Whether a tile of bounded size can hold the block.
  bool isLocal() const { return rows != kWhole && cols != kWhole; }
  bool operator==(BlockShape other) const {
    return rows == other.rows && cols == other.cols;
  }
};

/// Of a product whose operands have these blocks.
Granularity getGranularity(BlockShape lhs, BlockShape rhs);

/// The type that has one `element` for each block of `matrix`, whose rows
/// `groups` may divide.
RankedTensorType getScaleType(Type matrix, DenseI64ArrayAttr block,
                              Type element, Value groups = {});

/// The `groups` of a cast, a transposition or a dot; null for any other op.
Value getGroups(Operation *op);
/// The blocks of `extent` rows that `size` rows have when `groups` divide them.
int64_t countGroupedBlocks(int64_t size, int64_t extent, Value groups);
/// The `slot` of transposed groups whose blocks have `extent` rows. 128 is a
/// step of a GPU's product, which then needs no mask at a group's end.
inline int64_t getSlot(int64_t extent) { return extent > 1 ? extent : 128; }

/// What attention's three ops have in common.
struct Scores {
  /// Nothing for any other op.
  static std::optional<Scores> get(Operation *op);

  bool operator==(const Scores &other) const;

  Value q, qInv, k, kInv, v, vInv, bias;
  float factor;
  std::optional<int64_t> firstKey, lastKey;
  int64_t biasRepeat;
  /// Null in the forward pass.
  Value grad = {}, gradInv = {}, max = {}, sum = {}, delta = {};
};

} // namespace mlir::fp8

#endif // FP8_DIALECT_FP8_IR_LAYOUT_H
