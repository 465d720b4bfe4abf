// Each pass of an attention is a kernel of its own.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_ATTENTION_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_ATTENTION_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

void outlineAttention(ModuleOp module, const Host &host);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_ATTENTION_H
