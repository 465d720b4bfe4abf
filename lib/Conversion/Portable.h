// FP8 ops as plain host ops.

#ifndef FP8_LIB_CONVERSION_PORTABLE_H
#define FP8_LIB_CONVERSION_PORTABLE_H

#include "fp8/Host/HostBuilder.h"

namespace mlir::fp8 {

/// The results of `op`, which computes on tensors.
SmallVector<Value> buildPortable(HostBuilder &b, Operation *op);

} // namespace mlir::fp8

#endif // FP8_LIB_CONVERSION_PORTABLE_H
