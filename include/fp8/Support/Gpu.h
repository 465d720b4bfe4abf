// What the compiler knows of the GPU that will run a module.

#ifndef FP8_SUPPORT_GPU_H
#define FP8_SUPPORT_GPU_H

#include "fp8/Support/Options.h"
#include <optional>

namespace mlir::fp8 {

/// How the scales of a product's operands are laid out. Libraries and tensor
/// cores differ in which of these they take.
enum class Granularity { Tensor, Row, Block, Mx };
/// As options and tuning files spell it.
StringRef getName(Granularity granularity);

struct Gpu {
  /// The one that `gpu` names, or else `target`; nothing for a CPU.
  static std::optional<Gpu> get(const Options &options);
  /// Nothing unless `name` is spelt as sm_90 is.
  static std::optional<Gpu> find(StringRef name);

  /// Whether its tensor cores multiply E4M3 and E5M2.
  bool hasFp8() const { return capability >= 89; }
  /// Whether they apply MXFP8's scales too.
  bool hasMx() const { return capability >= 100; }
  std::string getName() const { return "sm_" + std::to_string(capability); }

  int capability;
  /// What large work reaches on a typical card, in a second: 16-bit
  /// multiplications and additions, and bytes of memory.
  double flops, bandwidth;
  bool hasKernels;
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_GPU_H
