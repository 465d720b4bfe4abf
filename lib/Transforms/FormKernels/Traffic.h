// Counts the launches and the bytes of a module's kernels, for its report.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_TRAFFIC_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_TRAFFIC_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// The report's `kernels`, which docs/report.md describes.
Attribute countTraffic(ModuleOp module, const Host &host);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_TRAFFIC_H
