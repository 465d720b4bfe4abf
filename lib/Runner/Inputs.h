// What each argument is at each step: --input and --feed.

#ifndef FP8_LIB_RUNNER_INPUTS_H
#define FP8_LIB_RUNNER_INPUTS_H

#include "Step.h"

namespace mlir::fp8::runner {

struct Input {
  ArrayView at(int64_t step) const;

  Array array;
  /// The array has a first axis more, whose entries the steps take in turn.
  bool isPerStep = false;
  /// After the first step, the argument is this result of the step before.
  std::optional<size_t> result;
};

/// One input for each argument of `step`.
llvm::Expected<std::vector<Input>> bindInputs(const Step &step,
                                              ArrayRef<std::string> inputs,
                                              ArrayRef<std::string> feeds);

} // namespace mlir::fp8::runner

#endif // FP8_LIB_RUNNER_INPUTS_H
