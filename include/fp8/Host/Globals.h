// The globals in which an exporter may keep a model's weights.

#ifndef FP8_HOST_GLOBALS_H
#define FP8_HOST_GLOBALS_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// The global whose value `op` gives as a tensor; null for any other op.
FlatSymbolRefAttr getLoadedGlobal(Operation *op);
/// Whether `op` writes its first operand to a global.
bool isGlobalStore(Operation *op);

/// Gives each function one value for what a global holds when it starts, and
/// gives that the global's name. It is a constant if the global is.
void normalizeGlobals(ModuleOp module, const Host &host);

} // namespace mlir::fp8

#endif // FP8_HOST_GLOBALS_H
