// The passes that lower FP8 ops. Passes.td says what each does.

#ifndef FP8_CONVERSION_PASSES_H
#define FP8_CONVERSION_PASSES_H

#include "fp8/Host/PassBase.h"

namespace mlir::fp8 {
#define GEN_PASS_DECL
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

#endif // FP8_CONVERSION_PASSES_H
