// Builds upstream ops on tensors, for which stock MLIR has a lowering.

#ifndef FP8_LIB_HOST_LINALG_BUILDER_H
#define FP8_LIB_HOST_LINALG_BUILDER_H

#include "Forms.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::fp8::lin {

/// Sizes or offsets as the tensor dialect takes them: constants, or values of
/// the type `index`.
using Indices = SmallVector<OpFoldResult, 4>;

/// A tensor, and the loop that each of its axes follows.
struct Access {
  Value value;
  Axes loops;
};

class Builder final : public HostBuilder {
public:
  using HostBuilder::HostBuilder;
  using HostBuilder::iota;
  using HostBuilder::reshape;

  /// Upstream has no lowering of FP8 casts for CPUs.
  Casts getCasts() const override { return Casts::Emulated; }

  Value getSize(Value tensor, int64_t axis) override;
  Value constant(ElementsAttr value) override;
  SmallVector<Value> map(ValueRange inputs, Formula::Body body) override;
  Value convert(Value x, Type element) override;
  Value reshape(Value x, ArrayRef<Size> sizes) override;
  Value transpose(Value x, ArrayRef<int64_t> permutation) override;
  Value broadcast(Value x, ArrayRef<Size> sizes) override;
  Value pad(Value x, ArrayRef<Size> sizes) override;
  Value slice(Value x, ArrayRef<int64_t> starts, ArrayRef<Size> sizes) override;
  Value concatenate(ValueRange parts, int64_t axis) override;
  Value iota(ArrayRef<Size> sizes, int64_t axis) override;
  Value take(Value x, Value indices) override;
  Value combineAt(ReduceKind kind, Value x, Value indices, Size count) override;
  Value reduceMax(Value x, ArrayRef<int64_t> axes) override;
  Value reduceSum(Value x, ArrayRef<int64_t> axes) override;
  Value matmul(Value lhs, Value rhs, bool isPrecise, Type element) override;
  ValueRange launch(LaunchOp op, ArrayRef<Sizes> resultSizes) override;
  std::optional<Expansion> expandRagged(Operation *op) override {
    return std::nullopt;
  }
  Value readEntry(Value stack, Value index) override;
  Value writeEntry(Value stack, Value entry, Value index) override;

  Value choose(Value condition, function_ref<Value()> ifTrue,
               function_ref<Value()> ifFalse) override;
  ValueRange
  addCarries(Operation *op, ValueRange inits,
             function_ref<SmallVector<Value>(ValueRange)> next) override;
  Value addResult(Operation *op, function_ref<Value(Block &)> yield) override;
  void dropResults(Operation *op, const BitVector &unused) override;

  // A linalg module has one device.
  Value maxOverReplicas(Value x, int64_t replicas) override { return x; }
  Value gatherResult(Operation *op, function_ref<Value()> yield) override {
    llvm_unreachable("linalg has no per-device op");
  }
  Value addWholeOperand(Operation *op, Value value) override {
    llvm_unreachable("linalg has no per-device op");
  }

  /// A size as the op that made `tensor` was given it; null if it was not.
  OpFoldResult findDim(Value tensor, int64_t axis);
  OpFoldResult getDim(Value tensor, int64_t axis);
  Indices getDims(Value tensor);
  /// A constant, an index, or a scalar tensor of integers, as an index.
  OpFoldResult toIndex(OpFoldResult size);
  Indices toIndices(ArrayRef<Size> sizes);
  Value empty(ArrayRef<OpFoldResult> dims, Type element);
  Value fill(ArrayRef<OpFoldResult> dims, TypedAttr value);
  /// `x` with a type that knows more or fewer of its sizes.
  Value castTo(Value x, Type type);
  /// A loop that no output follows is a reduction. The body takes an element of
  /// each input and then of each output.
  linalg::GenericOp generic(ArrayRef<Access> inputs, ArrayRef<Access> outputs,
                            Formula::Body body);
  /// Reads or writes all of `tensor`, in order.
  static Access whole(Value tensor) {
    return {tensor, llvm::to_vector<4>(llvm::seq(typeOf(tensor).getRank()))};
  }
  /// Combines the elements along `axes`, which are dropped.
  template <typename Op>
  Value reduce(Value x, ArrayRef<int64_t> axes, TypedAttr start) {
    return reduce(x, axes, start, [](ImplicitLocOpBuilder &b, ValueRange in) {
      return SmallVector<Value>{Op::create(b, in[0], in[1])};
    });
  }

private:
  Value reduce(Value x, ArrayRef<int64_t> axes, TypedAttr start,
               Formula::Body body);
  /// The element of a scalar tensor, if no op needs to read it.
  Value findScalar(Value tensor);
  Value toTensor(Value scalar);
  func::FuncOp getLauncher(LaunchOp op, TypeRange buffers);

  /// The results of the last launch, which belong to no one op.
  SmallVector<Value> launched;
};

} // namespace mlir::fp8::lin

#endif // FP8_LIB_HOST_LINALG_BUILDER_H
