// Tells Adam from other optimizers, however it is spelt.

#ifndef FP8_LIB_ANALYSIS_OPTIMIZER_ADAM_H
#define FP8_LIB_ANALYSIS_OPTIMIZER_ADAM_H

#include "fp8/Analysis/Optimizer.h"

namespace mlir::fp8 {

/// The value that the function returns for `carried`.
inline Value getNext(const Carried &carried) {
  return carried.argument.getOwner()->back().getOperand(carried.result);
}

/// Whether the three results follow Adam's formulas, with any coefficients.
bool followsAdam(const Host &host, const Parameter &parameter);

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_OPTIMIZER_ADAM_H
