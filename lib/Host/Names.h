#ifndef FP8_LIB_HOST_NAMES_H
#define FP8_LIB_HOST_NAMES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fp8 {

/// Makes each `fp8.name` of an argument or a constant its location, which is
/// where JAX puts names and the analysis reads them. Unlike a location, the
/// attribute is always printed. Fails after a diagnostic.
LogicalResult takeNames(ModuleOp module);

} // namespace mlir::fp8

#endif // FP8_LIB_HOST_NAMES_H
