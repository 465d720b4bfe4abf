// The one table of targets, with what the compiler knows of each GPU.

#ifndef FP8_SUPPORT_TARGETS_H
#define FP8_SUPPORT_TARGETS_H

#include "fp8/Support/Formats.h"
#include "fp8/Support/Options.h"

namespace mlir::fp8 {

/// How the scales of a product's operands are laid out. Libraries and tensor
/// cores differ in which of these they take.
enum class Granularity { Tensor, Row, Block, Mx };
/// As options and tuning files spell it.
StringRef getName(Granularity granularity);

struct Gpu {
  /// The one that `gpu` names, or else `target`; nothing for a CPU.
  static std::optional<Gpu> get(const Options &options);
  /// Nothing unless `name` is spelt as sm_90 is. One that is no target gets the
  /// figures of the target before it.
  static std::optional<Gpu> find(StringRef name);

  /// Whether its tensor cores multiply E4M3 and E5M2.
  bool hasFp8() const { return capability >= 89; }
  /// Whether they apply an E8M0 scale to every 32 codes too.
  bool hasMx() const { return capability >= 100; }
  std::string getName() const { return "sm_" + std::to_string(capability); }

  int capability;
  /// What large work reaches on a typical card, in a second: 16-bit
  /// multiplications and additions, and bytes of memory.
  double flops, bandwidth;
  /// The most shared memory that one program can have, in bytes.
  int64_t sharedLimit;
  /// Multiprocessors on a typical card, to tell whether a grid fills it.
  int64_t processors;
  /// Tensor cores read their operands from shared memory, which leaves the
  /// registers to the accumulator.
  bool sharedOperands;
  /// Tensor cores sum FP8 products with about 14 bits.
  bool narrowAccumulator;
  /// It can copy a tile to shared memory by a tensor descriptor (TMA).
  bool hasDescriptors;
  /// Whether it is a target.
  bool hasKernels = true;
};

/// What FP8 ops become.
enum class Lowering { None, HostOps, CpuKernels, TritonKernels };

struct TargetInfo {
  /// The row that the option `target` names. An unresolved `auto` is portable.
  static const TargetInfo &get(const Options &options);
  /// The values of the option `target`, or of `default-target`, as `a|b|c`.
  static StringRef getChoices();
  static StringRef getDefaultChoices();

  bool isLowered() const { return lowering != Lowering::None; }
  bool isGpu() const { return lowering == Lowering::TritonKernels; }
  bool hasKernels() const { return lowering >= Lowering::CpuKernels; }
  bool takes(Format format) const {
    return !isGpu() || getInfo(format).instructions != Instructions::None;
  }

  StringLiteral name;
  Lowering lowering;
  /// Set if isGpu.
  Gpu gpu = {};
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_TARGETS_H
