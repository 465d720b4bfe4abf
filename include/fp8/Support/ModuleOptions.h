// The options of a whole module, typed, with the default of each. Recipe is
// the same for the options of a scope.

#ifndef FP8_SUPPORT_MODULEOPTIONS_H
#define FP8_SUPPORT_MODULEOPTIONS_H

#include "fp8/Support/Targets.h"

namespace mlir::fp8 {

enum class MSAMPLevel { None, O1, O2, O3 };
enum class Multiplier { Fastest, Kernel, Host };

struct ModuleOptions {
  explicit ModuleOptions(Options options = {});

  /// As they were written: for globs, for scopes to override, and to pass on.
  Options given;

  int64_t minSize = 16;
  int64_t keepFirst = 0, keepLast = 0;
  SmallVector<std::string, 3> keepLayers = {"head", "router", "adapter"};
  bool strict = false;
  bool reuseWeights = false;

  MSAMPLevel level = MSAMPLevel::None;
  int64_t zeroStage = 0;
  /// Empty to infer it.
  std::string dataAxis;
  /// Unset, it is on at O3.
  std::optional<bool> paramGather;

  const TargetInfo *target;
  std::optional<Gpu> gpu;
  bool keepSlow = false;
  std::string cpuIsa = "native";
  bool fuse = true;
  Multiplier gemm = Multiplier::Fastest;
  std::string library = "xla";
  SmallVector<std::string, 0> libraryLacks;
  /// Unset, it is on for a module of several devices.
  std::optional<bool> overlap;
  std::optional<int64_t> checkDevice;

  /// Paths; empty for none.
  std::string dumpKernels, tuning, report;
  bool stats = false;
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_MODULEOPTIONS_H
