// What a structured op computes, judged by its maps and its body, so that a
// named op and its generic form read alike.

#ifndef FP8_LIB_HOST_LINALG_FORMS_H
#define FP8_LIB_HOST_LINALG_FORMS_H

#include "Linalg.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fp8::lin {

/// In a list of axes or loops: an axis of size 1 that follows none.
constexpr int64_t kNoAxis = -1;

inline int64_t indexOf(ArrayRef<int64_t> list, int64_t entry) {
  return llvm::find(list, entry) - list.begin();
}

/// Null unless `op` is a structured op on tensors that has a result.
linalg::LinalgOp asStructured(Operation *op);

/// The loop that each axis of an operand follows; nothing if one follows an
/// expression.
std::optional<Axes> getLoops(linalg::LinalgOp op, OpOperand &operand);
/// The axis of the first result that each axis of an operand runs along.
/// Nothing unless `op` visits each element of that result once.
std::optional<Axes> getResultAxes(linalg::LinalgOp op, OpOperand &operand);
/// Whether those axes are all that the result has, in order.
bool isIdentity(ArrayRef<int64_t> axes, Value result);
/// The op that makes the only value that the body yields; may be null.
Operation *getYielded(linalg::LinalgOp op);

/// A value whose elements are those of another, rearranged or repeated.
struct Copy {
  Value source;
  /// For each axis of the source, the axis that it runs along.
  Axes axes;
};
std::optional<Copy> readCopy(Value value);
/// The floats of another type that `value` is converted from; may be null.
Value getConverted(Value value);

/// The value of a scalar constant, or of every element of a tensor; may be
/// null.
TypedAttr getSplat(Value value);

/// Whether the body adds the product of two inputs to the output, and `op` sums
/// along some loop.
bool isMultiplyAdd(linalg::LinalgOp op);
/// Whether a tensor of a product is not dense and row-major.
bool hasEncoding(Operation *op);

/// A product as linalg writes it: the loops that the axes of its two operands
/// and of its result follow.
struct Einsum {
  /// Nothing unless each loop is followed by two of the three, or by all.
  static std::optional<Einsum> read(linalg::LinalgOp op);

  bool has(unsigned which, int64_t loop) const {
    return llvm::is_contained(loops[which], loop);
  }
  /// The result's loops in the order of a Contraction.
  Axes getOrder() const;
  /// Has no op.
  Contraction getAxes() const;

  Value operands[2];
  Axes loops[3];
};

/// Whether an output's first value adds nothing to a sum.
bool startsAtZero(Value init);

void normalizeProduct(linalg::LinalgOp op);

std::optional<Pointwise> readPointwise(Value value);
std::optional<Reduction> readReduction(Value value);

/// Whether the slice is of whole entries of the first axis of a static `stack`.
bool takesEntries(OffsetSizeAndStrideOpInterface slice, Value stack);

} // namespace mlir::fp8::lin

#endif // FP8_LIB_HOST_LINALG_FORMS_H
