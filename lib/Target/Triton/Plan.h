// What an architecture offers, and how a kernel is tiled on it.

#ifndef FP8_TARGET_TRITON_PLAN_H
#define FP8_TARGET_TRITON_PLAN_H

#include "fp8/Target/Backend.h"

namespace mlir::fp8::triton {

/// The widest access of one thread, in bytes. Buffers of rank 2 or more are
/// aligned to it.
constexpr int64_t kAlignment = 16;

struct Architecture {
  StringLiteral name;
  int capability;
  /// The most shared memory that one program can have, in bytes.
  int64_t sharedLimit;
  /// Multiprocessors on a typical card, to tell whether a grid fills it.
  int64_t processors;
  /// Tensor cores read their operands from shared memory, which leaves the
  /// registers to the accumulator.
  bool sharedOperands;
  /// Tensor cores sum FP8 products with about 14 bits.
  bool narrowAccumulator;
  /// Tensor cores apply an E8M0 scale to every 32 codes.
  bool blockScaled;
  /// Triton converts f32 to FP8 by way of a truncated f16.
  bool castsThroughF16;

  /// Null if `name` is not a GPU target.
  static const Architecture *find(StringRef name);
};

/// How a product adds one step of K to its accumulator.
enum class Accumulation {
  /// In the tensor core. Scales are applied at the end.
  Direct,
  /// Each step starts from zero and is added in f32. Scales are applied at the
  /// end.
  Split,
  /// As Split, but each step is multiplied by its block's scales.
  Scaled,
  /// In the tensor core, which applies the scales.
  BlockScaled,
};

struct Plan {
  /// For each size of the signature, how much of it one step of one program
  /// covers. A power of two.
  SmallVector<int64_t, 4> tile;
  /// For each size, what the code assumes that it is a multiple of.
  SmallVector<int64_t, 4> multiples;
  int64_t warps = 4;
  /// How many steps' loads are in flight.
  int64_t stages = 1;
  /// Keeps ptxas from spilling so as to fit more programs on a multiprocessor.
  bool takesAllRegisters = false;
  Accumulation accumulation = Accumulation::Direct;
};

/// Whether a product's codes must become bf16 for the tensor cores.
bool widensCodes(DotOp dot);

/// Fails, with a diagnostic, for sizes or blocks that no tile can serve.
FailureOr<Plan> choosePlan(KernelOp kernel, const KernelSignature &signature,
                           const Architecture &architecture);

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_PLAN_H
