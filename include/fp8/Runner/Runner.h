// All of fp8-run (docs/command-line.md).

#ifndef FP8_RUNNER_RUNNER_H
#define FP8_RUNNER_RUNNER_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/Error.h"

namespace mlir::fp8::runner {

/// The command line's flags. Empty text means that one is absent.
struct Request {
  std::string module, entry, state, compare, sharedLibrary, report;
  std::vector<std::string> inputs, outputs, feeds;
  std::optional<int64_t> steps;
  std::optional<double> tolerance;
};

/// Needs all upstream dialects, extensions, translations and passes to be
/// registered.
llvm::Error run(MLIRContext &context, const Request &request);

/// Prints a state file as a table.
llvm::Error printState(const std::string &path);

} // namespace mlir::fp8::runner

#endif // FP8_RUNNER_RUNNER_H
