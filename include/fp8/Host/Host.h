// The dialect that a model is written in, as the passes see it.

#ifndef FP8_HOST_HOST_H
#define FP8_HOST_HOST_H

#include "fp8/Host/HostBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fp8 {

using Axes = SmallVector<int64_t, 4>;

/// A product of an op's first two operands. The result has the batch axes,
/// then the free axes of each operand. In an fp8.grouped, the groups are a
/// batch axis of the right operand alone, or of the result alone.
struct Contraction {
  RankedTensorType getType(unsigned side) const {
    return cast<RankedTensorType>(op->getOperand(side).getType());
  }
  Axes getFree(unsigned side) const;
  Axes getResultShape() const;
  /// How many of the result's axes come before the free ones.
  size_t countBatchAxes() const {
    return groups ? batch[1].empty() : batch[0].size();
  }
  /// The entries of the batch, or the groups; dynamic if a size is.
  int64_t getBatchSize() const;

  Operation *op = nullptr;
  Axes batch[2] = {}, contracted[2] = {};
  /// The author asked for more than the default precision.
  bool isPrecise = false;
  /// What the op is, if it is no plain product. Its axes are then unknown.
  StringRef unsupported = {};
  /// The ends of the groups of an fp8.grouped.
  Value groups = {};
};

/// A value of `Contraction::unsupported`.
constexpr StringLiteral kConvolution = "a convolution";

/// How a value comes from another one that has the same elements.
struct View {
  enum class Kind {
    /// To another float type.
    Convert,
    Transpose,
    Reshape,
    /// Takes the entry `index` of the first axis, which stays, with size 1.
    Index,
    /// Keeps recomputation apart from the forward pass.
    Barrier,
    /// Says where data lives or how it is rounded, so no cast may cross it.
    /// Between devices, the sizes of axes may change.
    Fence,
  };

  Kind kind;
  Value source;
  Axes permutation = {};
  Value index = {};
};

/// One of the equal parts of a tensor along one axis.
struct EqualPart {
  Value whole;
  KernelOp::Part place;
};

/// A value in which each element follows from one element of each input.
struct Pointwise {
  struct Input {
    Value value;
    /// For each of its axes, the axis of the result that it runs along. One of
    /// size 1 is repeated, whatever it says here.
    Axes axes;
  };
  SmallVector<Input, 3> inputs;
  /// Arith and math ops on the inputs' element types, with one result. A
  /// broadcast has no ops.
  std::unique_ptr<Formula> formula;
};

/// A value that combines floats along axes, from a neutral start.
struct Reduction {
  ReduceKind kind;
  Value source;
  /// In rising order. The result lacks them, or has them with size 1.
  Axes axes;
};

enum class OpKind {
  /// Keeps the shape of its operands, and is none of the kinds below.
  Elementwise,
  Exponential,
  Broadcast,
  Reduce,
  /// Gathers or scatters.
  Lookup,
  /// Carries init i as carried value i, yielded value i and result i.
  Loop,
  /// Runs one of its regions, chosen by its operand.
  Branch,
  /// Runs its region on each device's shard of the operands.
  PerDevice,
  /// Passes operand i on as result i.
  Barrier,
  Other,
};

/// The devices that a module runs on.
struct Devices {
  int64_t partitions = 1;
  int64_t replicas = 1;
  SmallVector<std::string> meshAxes;
};

class Host {
public:
  virtual ~Host() = default;
  /// Finds the host of `module` and checks the ops that it reads. Returns null
  /// after a diagnostic.
  static const Host *get(ModuleOp module);

  virtual std::unique_ptr<HostBuilder> makeBuilder(Operation *before) const = 0;

  /// Rewrites the forms that the methods below cannot describe into ones that
  /// they can. A second run changes nothing. Fails after a diagnostic.
  virtual LogicalResult normalize(ModuleOp module) const { return success(); }

  virtual OpKind getKind(Operation *op) const = 0;
  /// The values that `op` computes from: not those that only give its results a
  /// shape, but also those that its regions use from outside.
  virtual SmallVector<Value> getInputs(Operation *op) const {
    return op->getOperands();
  }
  /// Whether `op` itself must run even if its results are unused.
  virtual bool hasEffects(Operation *op) const = 0;
  virtual std::optional<Contraction> getContraction(Operation *op) const = 0;
  virtual std::optional<View> getView(Value value) const = 0;
  virtual std::optional<Pointwise> getPointwise(Value value) const = 0;
  virtual std::optional<Reduction> getReduction(Value value) const = 0;
  /// The axis whose index each element of `value` is, if it is such a count.
  virtual std::optional<int64_t> getCountedAxis(Value value) const {
    return std::nullopt;
  }
  /// The value whose elements `value` has, in the same order; null if it is no
  /// reshape. Unlike a view, it may have dynamic sizes.
  virtual Value getReshaped(Value value) const = 0;
  virtual std::optional<EqualPart> getPart(Value value) const {
    return std::nullopt;
  }
  /// If `value` is a constant range of the first axis of its op's first
  /// operand: where that starts.
  virtual std::optional<int64_t> getFixedStart(Value value) const = 0;
  /// The same, for a range of one entry.
  std::optional<int64_t> getFixedIndex(Value value) const {
    std::optional<int64_t> start = getFixedStart(value);
    return start && typeOf(value).getDimSize(0) == 1 ? start : std::nullopt;
  }
  /// The value of a constant op; null for any other value.
  virtual DenseElementsAttr getConstant(Value value) const = 0;

  virtual Block &getLoopBody(Operation *loop) const = 0;
  /// What a loop carries, in the order of its results. Bounds and a counter may
  /// come before these among its operands and its body's arguments.
  OperandRange getInits(Operation *loop) const {
    return loop->getOperands().take_back(loop->getNumResults());
  }
  Block::BlockArgListType getCarried(Operation *loop) const {
    return getLoopBody(loop).getArguments().take_back(loop->getNumResults());
  }
  virtual std::optional<int64_t> getTripCount(Operation *loop) const = 0;
  /// If the loop fills all of its result, one entry of the first axis at a
  /// time: that entry, with an axis of size 1 in front, and its index.
  virtual std::optional<std::pair<Value, Value>>
  getStackedEntry(OpResult result) const = 0;

  /// `value`, which all devices have whole, for use where `b` is. Loops and
  /// branches see outer values, but a per-device op must be given them.
  Value bringInScope(HostBuilder &b, Value value) const;

  virtual Devices getDevices(ModuleOp module) const = 0;
  /// Whether the host's compiler will split `op` among devices. It cannot do
  /// that to a kernel.
  virtual bool isPartitioned(Operation *op) const = 0;

  /// Removes from `op` the options of the scopes that a front end traced it in,
  /// and returns them, outermost first.
  virtual SmallVector<std::string> takeScopes(Operation *op) const = 0;
  /// The function that `op` may be replaced by: that of a call which says
  /// nothing about where or how it runs, or of a composite op. Or null.
  virtual FlatSymbolRefAttr getInlinable(Operation *op) const = 0;
};

/// Adds stand-ins for the host dialects that `registry` lacks.
void registerHostDialects(DialectRegistry &registry);

} // namespace mlir::fp8

#endif // FP8_HOST_HOST_H
