// What a cast kernel computes, in which order, and on tiles of what shape.

#ifndef FP8_LIB_TARGET_CPU_CASTPLAN_H
#define FP8_LIB_TARGET_CPU_CASTPLAN_H

#include "fp8/Target/Backend.h"

namespace mlir::fp8::cpu {

struct CastPlan {
  /// One sweep over a tile, and the scales that are found before it.
  struct Sweep {
    SmallVector<ScaleOp> scales;
    SmallVector<AmaxOp> amaxes;
    SmallVector<QuantizeOp> quantizes;
  };

  static FailureOr<CastPlan> get(KernelOp kernel,
                                 const KernelSignature &signature);

  Value matrix;
  /// The other arguments, each with one entry for each block.
  SmallVector<Value> tables;
  /// `first` reads the tile from memory. `second` holds what needs the tile's
  /// own amax, and finds the tile in the cache.
  Sweep first, second;
  /// The block of every amax and scale.
  DenseMap<Value, BlockShape> blocks;
  /// A tile holds whole blocks, except along an axis that a block spans.
  int64_t tileRows, tileCols;
};

/// The results of the transposes of `value`.
SmallVector<Value> getTransposes(Value value);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_CASTPLAN_H
