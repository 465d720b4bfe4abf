// What a cast, or the epilogue of a product, does to one tile.

#ifndef FP8_LIB_TARGET_CPU_SWEEP_H
#define FP8_LIB_TARGET_CPU_SWEEP_H

#include "Tile.h"

namespace mlir::fp8::cpu {

/// What the ops of some sweeps ask of their tiles.
struct TileNeeds {
  TileNeeds(const KernelSignature &signature,
            ArrayRef<KernelSignature::Sweep> sweeps);

  /// Whether a tile should have many rows.
  bool isTall() const { return transposes || hasTallBlocks; }

  /// A tile starts at multiples of these, so that it holds whole blocks.
  int64_t rowMultiple = 1, colMultiple = 1;
  /// Whether some table grows with the tile's width.
  bool hasWideTables = false;
  /// Whether an amax, a scale or a sum runs down the columns.
  bool hasTallBlocks = false;
  bool transposes = false;
};

/// What a sweep finds in place.
struct SweepInputs {
  /// The row reductions of this sweep, which go on from tile to tile, and the
  /// finished ones of earlier sweeps.
  ArrayRef<ReductionTable> rowReductions = {};
  /// The scaled sums of a product, for one step.
  function_ref<Expr(Expr row, Expr col)> getDot = nullptr;
  /// The distance, in elements, to those that are worth prefetching, if any.
  Expr ahead;
};

/// Runs sweep number `index` of the signature on `tile`, and stores all of its
/// results but the row reductions.
void emitSweep(Emitter &e, size_t index, const Tile &tile,
               const SweepInputs &inputs);

/// Checks that tiles can hold the blocks of a kernel's ops.
LogicalResult checkBlocks(KernelOp kernel);
/// Tiles raise an amax that spans several of them, so it starts from zero.
void clearSharedAmaxes(Emitter &e, KernelOp kernel);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_SWEEP_H
