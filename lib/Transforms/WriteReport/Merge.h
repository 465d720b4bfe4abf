// Turns what the passes have left on the module into JSON.

#ifndef FP8_LIB_TRANSFORMS_WRITEREPORT_MERGE_H
#define FP8_LIB_TRANSFORMS_WRITEREPORT_MERGE_H

#include "fp8/Support/Json.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::fp8 {

/// Adds `findings` to `report`, which is empty unless an earlier run stopped at
/// target=dialect.
void mergeFindings(llvm::json::Object &report, DictionaryAttr findings);

/// The list `key` of `object`, which gets one if need be.
llvm::json::Array &getList(llvm::json::Object &object, StringRef key);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_WRITEREPORT_MERGE_H
