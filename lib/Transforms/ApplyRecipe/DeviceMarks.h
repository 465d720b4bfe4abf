// Sets the marks of Devices/Marks.h.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_DEVICEMARKS_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_DEVICEMARKS_H

#include "Selection.h"

namespace mlir::fp8 {

/// Needs both the original products and the FP8 ops that will replace them.
void markForDevices(func::FuncOp entry, const Host &host, const Sites &sites,
                    const Selection &selection);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_DEVICEMARKS_H
