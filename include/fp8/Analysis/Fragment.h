// What a front end says of a module that is only a part of a model's step, as
// the graphs of torch.compile are. See docs/formats.md.

#ifndef FP8_ANALYSIS_FRAGMENT_H
#define FP8_ANALYSIS_FRAGMENT_H

#include "llvm/ADT/StringRef.h"

namespace mlir::fp8 {
/// The step trains, and commits the state of its two passes apart.
constexpr llvm::StringLiteral kTrainingAttr = "fp8.training";
/// The paths of the weights in the step's other parts.
constexpr llvm::StringLiteral kOtherWeightsAttr = "fp8.other_weights";
/// For a weight's path, the other names that patterns may know it by.
constexpr llvm::StringLiteral kWeightNamesAttr = "fp8.weight_names";
/// The front can lay arguments out so that concatenating them costs nothing.
constexpr llvm::StringLiteral kJoinsArgumentsAttr = "fp8.joins_arguments";
} // namespace mlir::fp8

#endif // FP8_ANALYSIS_FRAGMENT_H
