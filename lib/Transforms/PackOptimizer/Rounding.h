// Stochastic rounding, so that no update is too small to count on average.

#ifndef FP8_LIB_TRANSFORMS_PACKOPTIMIZER_ROUNDING_H
#define FP8_LIB_TRANSFORMS_PACKOPTIMIZER_ROUNDING_H

#include "Storage.h"

namespace mlir::fp8 {

/// An i32 that follows from the integers that the step counts up, such as
/// Adam's; null if it has none. It must run before the step is changed.
Value buildStepSeed(HostBuilder &b, const Host &host, func::FuncOp entry);

/// `computation`, with each result of a stochastic form rounded to one of the
/// two nearest values that the form holds, so that the mean is exact. Only a
/// first moment that rounding up would make too large for its divisor becomes
/// zero instead. `scales` has an entry for each scaled form.
Computation roundStochastically(HostBuilder &b, const Computation &computation,
                                ArrayRef<Form> forms, ArrayRef<ScaleOp> scales,
                                Layers layers, Seed seed);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_PACKOPTIMIZER_ROUNDING_H
