// Whether FP8 can pay for its casts on a GPU.

#ifndef FP8_LIB_TRANSFORMS_SELECT_COST_H
#define FP8_LIB_TRANSFORMS_SELECT_COST_H

#include "fp8/Analysis/Sites.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Support/ModuleOptions.h"

namespace mlir::fp8 {

/// Why a layer would be slower in FP8; empty if it may well be faster.
std::string findSlowdown(const Site &site, const Recipe &recipe, Gpu gpu,
                         const Host &host, const ModuleOptions &options);
/// The same for the backward pass of an attention.
std::string findSlowBackward(const Site &site, Gpu gpu, const Host &host,
                             const ModuleOptions &options);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SELECT_COST_H
