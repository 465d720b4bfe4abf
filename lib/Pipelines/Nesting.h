#ifndef FP8_LIB_PIPELINES_NESTING_H
#define FP8_LIB_PIPELINES_NESTING_H

#include "fp8/Support/System.h"

namespace mlir::fp8 {

/// Refuses MLIR text that nests so deeply that parsing or printing it would
/// overflow the stack, or never end. The error starts with the line's number.
llvm::Error checkNesting(StringRef text);

/// Whether MLIR text ends inside brackets, or before a location that it uses.
bool isLeftOpen(StringRef text);

} // namespace mlir::fp8

#endif // FP8_LIB_PIPELINES_NESTING_H
