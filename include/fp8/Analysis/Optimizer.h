// Which arguments and results of a training step are Adam's.
//
// The step's own arithmetic is kept, so a wrong match can cost accuracy, but
// cannot turn one optimizer into another.

#ifndef FP8_ANALYSIS_OPTIMIZER_H
#define FP8_ANALYSIS_OPTIMIZER_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// On an argument: "parameter", "weight", "first_moment" or "second_moment".
/// The n-th arguments of each kind belong together.
constexpr StringLiteral kOptimizerAttr = "fp8.optimizer";

/// A tensor that a step takes, and returns for the next one.
struct Carried {
  BlockArgument argument = {};
  unsigned result = 0;
};

struct Parameter {
  Carried weight, first, second;
  /// The gradients of earlier calls, as under optax.MultiSteps.
  std::optional<Carried> sum = std::nullopt;
};

/// Reads the options `parameters`, `first-moments` and `second-moments`, and
/// finds the rest by structure. Fails, after a diagnostic, if another optimizer
/// trains a weight of an FP8 product.
FailureOr<SmallVector<Parameter>>
findParameters(func::FuncOp entry, const Host &host, const Options &options);

/// The path of an argument, as in the names of sites.
std::string getParameterName(BlockArgument argument);

/// The tensor that `part` is a view or a constant slice of.
Value findWhole(const Host &host, Value part);

/// What the uses of a parameter lead to. Recipes must have been applied.
struct WeightUses {
  /// Follows all uses of `argument`, or just `only`.
  static WeightUses find(const Host &host, BlockArgument argument,
                         OpOperand *only = nullptr);

  /// It is quantized as the weight of a product.
  bool isCast = false;
  /// It is the weight of a product that keep-layers keeps wide.
  bool isKept = false;
  /// Something else reads it, such as a lookup, a norm or a result.
  bool isReadWide = false;
  /// The leading axes that choose a layer or an expert.
  int64_t layerAxes = 0;
};

/// The gradient of `parameter` as the optimizer gets it, before any clipping,
/// and then the earlier sums of micro-batches that are in it.
SmallVector<Value> findGradientSums(const Host &host,
                                    const Parameter &parameter);
/// Whether `value` is the result of a loop that adds a micro-batch's gradient
/// to it in each iteration.
bool sumsMicroBatches(const Host &host, Value value);

/// What some values are computed from, element by element.
class Lineage {
public:
  Lineage(const Host &host, ValueRange roots);

  /// The value that a barrier, a sharding constraint or the edge of a
  /// per-device op passes on as `value`; null for any other.
  static Value getCopied(const Host &host, Value value);
  /// Whether `input` has one element for each of `value`, in the same place.
  static bool isAligned(const Pointwise::Input &input, Value value);
  /// The number that fills `value`, if that is a constant.
  static std::optional<double> getNumber(const Host &host, Value value);

  bool contains(Value value) const { return values.contains(value); }
  ArrayRef<Value> getInputs(Value value) const {
    return inputs.find(value)->second;
  }

  /// Each after its inputs.
  llvm::SetVector<Value> values;
  /// The float arguments of the function among them.
  SmallVector<BlockArgument, 4> arguments;
  /// The floats that are computed in another way, as a gradient is.
  SmallVector<Value> sources;

private:
  DenseMap<Value, SmallVector<Value, 3>> inputs;
};

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_OPTIMIZER_H
