// Builds ops of the host's dialect.

#ifndef FP8_HOST_HOSTBUILDER_H
#define FP8_HOST_HOSTBUILDER_H

#include "fp8/Dialect/FP8/IR/Formulas.h"

namespace mlir::fp8 {

/// The size of an axis: a constant, or a scalar i32 tensor.
using Size = OpFoldResult;
using Sizes = SmallVector<Size, 4>;

/// A product of experts, as an fp8.grouped or as one with a batch axis.
struct Expansion {
  Operation *product;
  Value result;
};

/// Every method that would change nothing returns its operand.
class HostBuilder : public ImplicitLocOpBuilder {
public:
  explicit HostBuilder(Operation *before)
      : ImplicitLocOpBuilder(before->getLoc(), before) {}
  virtual ~HostBuilder() = default;

  Sizes getSizes(Value tensor);
  Sizes getSizes(ArrayRef<int64_t> shape);
  Size multiply(ArrayRef<Size> sizes);
  Size divideCeil(Size size, int64_t divisor);
  /// `size / divisor + addend`, rounded down.
  Size divideAndAdd(Size size, int64_t divisor, int64_t addend);
  /// A scalar i32 tensor.
  Value materialize(Size size);
  Value zeros(ArrayRef<int64_t> shape, Type element);
  Value reshape(Value x, ArrayRef<int64_t> shape) {
    return reshape(x, getSizes(shape));
  }
  Value iota(ArrayRef<int64_t> shape, int64_t axis) {
    return iota(getSizes(shape), axis);
  }
  /// The maximum of the f32s of each row, which is NaN if one is.
  Value findRowMaxima(Value x);
  /// The same bytes as another type of the same width.
  Value bitcast(Value x, Type element);
  /// Of i32s.
  Value max(Value a, Value c);
  /// A scalar i32, brought into the range from 0 to `count - 1`.
  Value clamp(Value index, int64_t count);
  /// `a * factor + c`, on scalar integers of any type, as an i32.
  Value multiplyAdd(Value a, int64_t factor, Value c);

  /// Who converts to and from FP8 in the formulas given to `map`.
  virtual Casts getCasts() const { return casts; }
  /// For a device that has no such conversions.
  void emulateCasts() { casts = Casts::Emulated; }

  virtual Value getSize(Value tensor, int64_t axis) = 0;
  virtual Value constant(ElementsAttr value) = 0;
  /// Applies a formula to each element of tensors of one shape.
  virtual SmallVector<Value> map(ValueRange inputs, Formula::Body body) = 0;
  /// Between float types, or between integer types.
  virtual Value convert(Value x, Type element) = 0;
  virtual Value reshape(Value x, ArrayRef<Size> sizes) = 0;
  virtual Value transpose(Value x, ArrayRef<int64_t> permutation) = 0;
  /// Repeats a scalar, or the axes of size 1 of a tensor of the same rank.
  virtual Value broadcast(Value x, ArrayRef<Size> sizes) = 0;
  /// Appends zeros along each axis.
  virtual Value pad(Value x, ArrayRef<Size> sizes) = 0;
  virtual Value slice(Value x, ArrayRef<int64_t> starts,
                      ArrayRef<Size> sizes) = 0;
  virtual Value concatenate(ValueRange parts, int64_t axis) = 0;
  /// Each element's index along `axis`, as an i32.
  virtual Value iota(ArrayRef<Size> sizes, int64_t axis) = 0;
  /// The entries of the first axis at `indices`, a vector of i32s in range.
  virtual Value take(Value x, Value indices) = 0;
  /// The reverse: combines the entries of `x` into the `count` that `indices`
  /// name, from zeros. Sums are of f32s, and maxima as for reduceMax.
  virtual Value combineAt(ReduceKind kind, Value x, Value indices,
                          Size count) = 0;
  /// The maximum of i32s that are not negative. The axes are dropped.
  virtual Value reduceMax(Value x, ArrayRef<int64_t> axes) = 0;
  /// The same for tensors of one shape, in one pass where the host can.
  virtual SmallVector<Value> reduceMaxTogether(ValueRange xs,
                                               ArrayRef<int64_t> axes) {
    return llvm::map_to_vector(xs, [&](Value x) { return reduceMax(x, axes); });
  }
  /// The sum of f32s. The axes are dropped.
  virtual Value reduceSum(Value x, ArrayRef<int64_t> axes) = 0;
  /// [M, K] by [N, K], with or without a batch axis. It sums in f32, and rounds
  /// once to `element`.
  virtual Value matmul(Value lhs, Value rhs, bool isPrecise, Type element) = 0;
  virtual ValueRange launch(LaunchOp op, ArrayRef<Sizes> resultSizes) = 0;

  /// Copies that the host's compiler cannot tell from other values, so that it
  /// merges no work on them.
  virtual SmallVector<Value> barrier(ValueRange xs) { return xs; }

  /// Nothing if `op` is no product of experts.
  virtual std::optional<Expansion> expandRagged(Operation *op) = 0;

  /// Entry `index` of the first axis, without that axis.
  virtual Value readEntry(Value stack, Value index) = 0;
  virtual Value writeEntry(Value stack, Value entry, Value index) = 0;
  /// Runs one of two bodies, which may use any value in scope.
  virtual Value choose(Value condition, function_ref<Value()> ifTrue,
                       function_ref<Value()> ifFalse) = 0;
  /// The maximum over all replicas, of i32s.
  virtual Value maxOverReplicas(Value x, int64_t replicas) = 0;

  // These replace `op` by one that has the same regions, and leave the builder
  // after it. A callback runs with the builder before a region's terminator.

  /// Adds carried values to a loop, and returns their results.
  virtual ValueRange
  addCarries(Operation *op, ValueRange inits,
             function_ref<SmallVector<Value>(ValueRange)> next) = 0;
  /// Adds a result to a branch.
  virtual Value addResult(Operation *op,
                          function_ref<Value(Block &)> yield) = 0;
  /// Adds a result to a per-device op. It has each device's value of a vector
  /// along a new first axis.
  virtual Value gatherResult(Operation *op, function_ref<Value()> yield) = 0;
  /// Adds results to a per-device op. Each is laid out as the result that
  /// `like` names for it.
  virtual ValueRange addResultsLike(Operation *op, ValueRange inner,
                                    ArrayRef<unsigned> like) {
    llvm_unreachable("the host has no per-device op");
  }
  /// Removes unused values that a loop, branch or barrier passes on.
  virtual void dropResults(Operation *op, const BitVector &unused) = 0;

  /// Gives every device of a per-device op the whole of `value`.
  virtual Value addWholeOperand(Operation *op, Value value) = 0;

private:
  Casts casts = Casts::Native;
};

} // namespace mlir::fp8

#endif // FP8_HOST_HOSTBUILDER_H
