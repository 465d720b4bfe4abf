// What was timed on a card, and found fastest.

#ifndef FP8_SUPPORT_TUNING_H
#define FP8_SUPPORT_TUNING_H

#include "fp8/Support/ModuleOptions.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include <map>

namespace mlir::fp8 {

struct Tuning {
  /// Reads the file that `tuning` names (docs/formats.md); empty without one.
  static llvm::Expected<Tuning> get(const ModuleOptions &options);

  /// From a kernel's key to the name of a plan.
  llvm::StringMap<std::string> plans;
  /// The granularities at which our products beat those of `library`.
  llvm::StringSet<> wins;
  /// For each granularity that was timed: BF16's time for a large step, over
  /// FP8's.
  std::map<std::string, double> speedups;
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_TUNING_H
