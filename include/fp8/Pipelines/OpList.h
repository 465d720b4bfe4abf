// A module as JSON, for a front end that has no MLIR to read one with.

#ifndef FP8_PIPELINES_OPLIST_H
#define FP8_PIPELINES_OPLIST_H

#include "mlir/Pass/Pass.h"

namespace mlir::fp8 {

/// A pass that prints its op to `os` as docs/command-line.md describes.
std::unique_ptr<Pass> createListOps(raw_ostream &os);

} // namespace mlir::fp8

#endif // FP8_PIPELINES_OPLIST_H
