// What becomes of the last step's results: --output and --compare.

#ifndef FP8_LIB_RUNNER_OUTPUTS_H
#define FP8_LIB_RUNNER_OUTPUTS_H

#include "Inputs.h"

namespace mlir::fp8::runner {

struct Output {
  /// `-` is the standard output.
  StringRef path;
  /// Results, and their names in a safetensors file.
  std::map<std::string, size_t> results;
};

/// Fails now for what would fail after the last step.
llvm::Error checkWritable(StringRef path);

llvm::Expected<std::vector<Output>> planOutputs(const Step &step,
                                                ArrayRef<Input> inputs,
                                                ArrayRef<std::string> flags);
llvm::Error writeOutputs(const Step &step, ArrayRef<Output> outputs);
/// The first elements of each result.
void printSummary(const Step &step);

llvm::Error checkComparable(const Step &step, const Step &reference);
/// Prints each result's error, and fails if one is above `tolerance`.
llvm::Error compare(const Step &step, const Step &reference,
                    std::optional<double> tolerance);

} // namespace mlir::fp8::runner

#endif // FP8_LIB_RUNNER_OUTPUTS_H
