// Makes an fp8.grouped of a product of experts that has any axes.

#ifndef FP8_LIB_HOST_STABLEHLO_GROUPED_H
#define FP8_LIB_HOST_STABLEHLO_GROUPED_H

#include "StableHLO.h"

namespace mlir::fp8::hlo {

/// The result has the batch axes, and then the free axes of each side. If the
/// ragged axis is contracted, the groups come before those.
struct RaggedProduct {
  struct Side {
    Value value;
    Axes batch, contracted, free;
  };
  Side lhs, rhs;
  /// The axis of the left side that the groups divide.
  int64_t ragged;
  /// The axis of the right side that counts them, unless `ragged` is
  /// contracted.
  Axes group;
  /// Its last axis counts the groups. Any others are the left side's axes that
  /// come before `ragged`, in the batch and in its own list.
  Value ends;
  bool isPrecise = false;
};

/// Nothing if the shapes do not fit `op`, or if dynamic axes would be joined.
std::optional<Expansion> buildGrouped(Builder &b, Operation *op,
                                      const RaggedProduct &product);

} // namespace mlir::fp8::hlo

#endif // FP8_LIB_HOST_STABLEHLO_GROUPED_H
