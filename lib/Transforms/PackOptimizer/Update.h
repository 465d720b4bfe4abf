// The stages that turn one parameter's part of a step into narrow form.

#ifndef FP8_LIB_TRANSFORMS_PACKOPTIMIZER_UPDATE_H
#define FP8_LIB_TRANSFORMS_PACKOPTIMIZER_UPDATE_H

#include "Storage.h"
#include "fp8/Analysis/Optimizer.h"
#include "fp8/Host/Placement.h"

namespace mlir::fp8 {

/// For wide values of the step, the stored tensors that they stand for.
using StoredValues = DenseMap<Value, Stored>;

/// Runs both sides of the branches that only choose between updates, as
/// optax.MultiSteps and apply_if_finite do, so that each update is one
/// elementwise computation.
void flattenUpdates(func::FuncOp entry, const Host &host);

/// Where a gradient belongs under ZeRO; without it, both are absent.
struct GradientPlacement {
  std::optional<Placement> whole, part;
};

/// Rounds the gradient of `parameter` to E4M3, and so each sum of micro-batches
/// on the way to it.
void roundGradient(HostBuilder &b, const Host &host, const Parameter &parameter,
                   int64_t layerAxes, const GradientPlacement &placements,
                   StoredValues &stored);

/// Undoes the rounding of the decay rate of `moment`, an input of `update` that
/// the step has as `type`.
void restoreDecay(Formula &update, Value moment, FloatType type);

/// The step's own arithmetic for the results of `parts`, in f32 throughout.
/// They are a weight, its two moments, and perhaps its sum of gradients. The
/// inputs are in the entry block, even if the step has it in a per-device op.
Computation readUpdate(HostBuilder &b, const Host &host,
                       ArrayRef<Carried> parts, const StoredValues &stored);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_PACKOPTIMIZER_UPDATE_H
