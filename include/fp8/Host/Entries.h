// The functions that a module's user calls, and that the passes convert.

#ifndef FP8_HOST_ENTRIES_H
#define FP8_HOST_ENTRIES_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

constexpr StringLiteral kEntryAttr = "fp8.entry";

/// Marks the functions in `names`. With none, and unless the module has marks,
/// it marks the public functions that hold a product and that no other calls,
/// where there is a choice. Fails after a diagnostic.
LogicalResult markEntries(ModuleOp module, const Host &host,
                          ArrayRef<StringRef> names = {});

/// The marked functions, or else `main`, or else the only public function.
/// Empty after a diagnostic.
SmallVector<func::FuncOp, 1> findEntries(ModuleOp module);
/// The same, if there is just one. Null after a diagnostic.
func::FuncOp findEntry(ModuleOp module);
bool hasSeveralEntries(ModuleOp module);

/// Visits the ops that `entry` answers for, so that each op of the module is
/// visited for one entry: its own, and those of functions that it is the first
/// to use. The first entry also gets all that is left.
WalkResult walkOwnedOps(func::FuncOp entry,
                        function_ref<WalkResult(Operation *)> visit);

} // namespace mlir::fp8

#endif // FP8_HOST_ENTRIES_H
