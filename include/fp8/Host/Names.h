// The names that an exporter gives to arguments, results and constants.

#ifndef FP8_HOST_NAMES_H
#define FP8_HOST_NAMES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fp8 {

constexpr StringLiteral kNameAttr = "fp8.name";

/// Makes each `fp8.name` of an argument or a constant its location, which is
/// where JAX puts names and the analysis reads them. Unlike a location, the
/// attribute is always printed. Fails after a diagnostic.
LogicalResult takeNames(ModuleOp module);

/// Visits the name of each symbol that `root` or an op in it refers to. Unlike
/// MLIR's symbol tables, it sees the properties of an op with no dialect.
void walkUsedSymbols(Operation *root, function_ref<void(StringAttr)> visit);

} // namespace mlir::fp8

#endif // FP8_HOST_NAMES_H
