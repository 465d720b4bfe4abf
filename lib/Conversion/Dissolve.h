// Undoes a kernel, for a card on which it cannot be trusted.

#ifndef FP8_LIB_CONVERSION_DISSOLVE_H
#define FP8_LIB_CONVERSION_DISSOLVE_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// Replaces a kernel by the ops of its body, with its arithmetic as the host's.
void dissolve(KernelOp kernel, const Host &host);

} // namespace mlir::fp8

#endif // FP8_LIB_CONVERSION_DISSOLVE_H
