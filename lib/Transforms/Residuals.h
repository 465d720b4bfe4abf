// Takes new values from a forward loop to its backward loop, along the way that
// one of the model's own residuals goes.

#ifndef FP8_LIB_TRANSFORMS_RESIDUALS_H
#define FP8_LIB_TRANSFORMS_RESIDUALS_H

#include "fp8/Analysis/Sites.h"

namespace mlir::fp8 {

/// `value` where a path of findForwardTwin ends. Until buildStacks runs, the IR
/// is not valid.
Value carry(HostBuilder &b, Value value, ArrayRef<Step> path);

/// Gives the products that do not know which layer they are in the forward
/// loop's index. That need not be the loop's counter. With no builder, the IR
/// stays as it is, and the indices show only which products would get some.
void carryIndices(HostBuilder *b, const Host &host, Sites &sites);

/// Makes loops fill the stacks that `carry` has asked for. Each loop is rebuilt
/// once, and only now, so that the analysis stays true until then.
void buildStacks(HostBuilder &b, func::FuncOp entry);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_RESIDUALS_H
