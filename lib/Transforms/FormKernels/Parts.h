// Halves of one product, such as a joined gate and up projection has.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_PARTS_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_PARTS_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// If `value` is an equal part of the last axis of another.
std::optional<EqualPart> getColumnPart(const Host &host, Value value);

/// Makes two products of one whose halves go their own ways. The second can
/// then take the activation, and the next cast, as its epilogue.
void splitGates(ModuleOp module, const Host &host);
/// Has kernels read parts where they lie, so that the host copies none.
void takeParts(ModuleOp module, const Host &host);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_PARTS_H
