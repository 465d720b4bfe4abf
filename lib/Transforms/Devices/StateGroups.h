// The state arguments of a step: their layout, and their update at its end.

#ifndef FP8_LIB_TRANSFORMS_DEVICES_STATEGROUPS_H
#define FP8_LIB_TRANSFORMS_DEVICES_STATEGROUPS_H

#include "Ranks.h"

namespace mlir::fp8 {

/// The slots that share an update rule and their devices, and so three state
/// arguments. Those have a row for each slot, rank after rank.
struct StateGroup {
  int64_t getRanks() const { return llvm::product_of(sharing.own); }

  UpdateAttr update;
  Sharing sharing;
  SmallVector<SlotAttr> slots = {};
  int64_t count = 0;
  /// Scales, histories and step counts.
  SmallVector<Value, 3> state = {};
  /// The scales, with the leading axes of a spread tensor.
  Value spreadScales = {};
};

/// The state layout of docs/formats.md.
Attribute describeLayout(ArrayRef<StateGroup> groups, const Mesh &mesh,
                         bool updates);

/// Reduces each group's spread amax bits over devices, and returns the next
/// state of all groups.
SmallVector<Value> commitState(HostBuilder &b, const Host &host,
                               const Ranks &ranks, ArrayRef<StateGroup> groups,
                               MutableArrayRef<Value> bits);

inline Axes joinAxes(ArrayRef<int64_t> leading, ArrayRef<int64_t> rest) {
  Axes shape(leading);
  llvm::append_range(shape, rest);
  return shape;
}

/// A range of the last axis.
inline Value takePart(HostBuilder &b, Value x, int64_t start, int64_t count) {
  ArrayRef<int64_t> leading = typeOf(x).getShape().drop_back();
  return b.slice(x, joinAxes(Axes(leading.size(), 0), start),
                 b.getSizes(joinAxes(leading, count)));
}

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_STATEGROUPS_H
