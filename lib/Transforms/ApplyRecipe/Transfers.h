// Finds the collectives that carry a site's weight or its gradient.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_TRANSFERS_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_TRANSFERS_H

#include "../Selection.h"

namespace mlir::fp8 {

/// Gives each a #fp8.transfer. Needs the original products.
void markTransfers(func::FuncOp entry, const Host &host, const Sites &sites,
                   const Selection &selection);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_TRANSFERS_H
