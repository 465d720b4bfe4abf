// How a kernel is tiled on a GPU.

#ifndef FP8_TARGET_TRITON_PLAN_H
#define FP8_TARGET_TRITON_PLAN_H

#include "Needs.h"

namespace mlir::fp8::triton {

/// The widest access of one thread, in bytes. Buffers of rank 2 or more are
/// aligned to it.
constexpr int64_t kAlignment = 16;
/// With fewer elements than this in an access, addresses crowd out data.
constexpr int64_t kLeastVector = 8;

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
  /// One that covers one batch entry with each program and assumes nothing.
  explicit Plan(const KernelSignature &signature)
      : tile(signature.sizes.size(), 1), multiples(tile) {}

  /// For each size of the signature, how much of it one program covers at a
  /// time: a power of two or, for a cast's columns, BlockShape::kWhole.
  SmallVector<int64_t, 4> tile;
  /// For each size, what the code assumes that it is a multiple of.
  SmallVector<int64_t, 4> multiples;
  /// How many of the tile's columns a cast or an epilogue works on at once.
  int64_t step = 0;
  /// If not 0, a cast first goes down its tile in strips of this many rows,
  /// `stripStep` columns at once, for all that needs no tall tile.
  int64_t strip = 0, stripStep = 0;
  int64_t warps = 4;
  /// How many steps' loads are in flight.
  int64_t stages = 1;
  /// Keeps ptxas from spilling so as to fit more programs on a multiprocessor.
  bool takesAllRegisters = false;
  Accumulation accumulation = Accumulation::Direct;
  /// How many of the tile's columns one dot computes.
  int64_t dotWidth = 0;
  /// The parts of a step of K that the warps sum side by side.
  int64_t splits = 1;
  /// The gradients of attention's keys and values come from one pass.
  bool joinsGradients = false;
  /// The codes that a loop reads arrive by tensor descriptors.
  bool usesDescriptors = false;
  /// The programs that fit on the card at once share all tiles among them.
  bool isPersistent = false;
  /// Not tried unless a tuning file names it.
  bool needsTuning = false;

  /// Tells a kernel's plans apart, in tuning files too.
  std::string getName() const;
};

/// The largest power of two, up to `limit`, that is known to divide `size`.
int64_t getMultiple(int64_t size, int64_t limit);
/// The size at `index`, where an unknown one counts as large.
int64_t estimateSize(const KernelSignature &signature, unsigned index);
/// Whether a product's codes must become bf16 for the tensor cores.
bool widensCodes(DotOp dot);

SmallVector<Plan> planCast(const KernelSignature &signature,
                           const Gpu &architecture);
SmallVector<Plan> planAttention(const KernelSignature &signature,
                                const Gpu &architecture);
FailureOr<SmallVector<Plan>> planProduct(const KernelSignature &signature,
                                         const Gpu &architecture,
                                         bool mayPersist);

/// The ways to run a kernel, best first. Later ones need fewer registers, for
/// a body that turns out to spill. Fails, with a diagnostic, for sizes or
/// blocks that no tile can serve.
FailureOr<SmallVector<Plan>> listPlans(KernelOp kernel,
                                       const KernelSignature &signature,
                                       const Gpu &architecture,
                                       bool mayPersist);

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_PLAN_H
