// The recipes among which a search chooses.

#ifndef FP8_LIB_TRANSFORMS_SEARCH_CANDIDATES_H
#define FP8_LIB_TRANSFORMS_SEARCH_CANDIDATES_H

#include "fp8/Recipe/Recipe.h"

namespace mlir::fp8 {

struct Candidate {
  /// As a recipe file has them.
  Options options;
  /// Those that say how it rounds, without the products that it keeps.
  Options rounding;
  Recipe recipe;
};

/// The plainest come first. A GPU gets only those that it has instructions for.
std::vector<Candidate> listCandidates(bool isTraining, std::optional<Gpu> gpu);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SEARCH_CANDIDATES_H
