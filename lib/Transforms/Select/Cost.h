// How long a layer takes, and so whether FP8 can pay for its casts.

#ifndef FP8_LIB_TRANSFORMS_SELECT_COST_H
#define FP8_LIB_TRANSFORMS_SELECT_COST_H

#include "fp8/Analysis/Sites.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Support/ModuleOptions.h"

namespace mlir::fp8 {

/// What a device reaches in a second, and the seconds that a launch adds.
struct Rates {
  static Rates get(Gpu gpu, StringRef library);
  static Rates getForCpu();

  double flops, bandwidth, launch;
  /// For each Granularity: the speed of an FP8 product, over a 16-bit one's.
  std::array<double, 4> gains;
  bool isCpu = false;
};

/// How a site is run.
struct Usage {
  double devices = 1;
  /// The real batch, over the graph's.
  double batchScale = 1;
  /// Only the forward product counts, and the weight is cast ahead.
  bool isServed = false;
  /// Another site pays for the cast of the input.
  bool sharesInput = false;
};

/// Of one run of the products that a recipe does not keep.
struct Seconds {
  double wide = 0, narrow = 0;
};

Seconds estimateSeconds(const Site &site, const Recipe &recipe,
                        const Rates &rates, const Host &host, Usage usage);

/// Why a layer would be slower in FP8; empty if it may well be faster.
std::string findSlowdown(const Site &site, const Recipe &recipe, Gpu gpu,
                         const Host &host, const ModuleOptions &options);
/// The same for the backward pass of an attention.
std::string findSlowBackward(const Site &site, Gpu gpu, const Host &host,
                             const ModuleOptions &options);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SELECT_COST_H
