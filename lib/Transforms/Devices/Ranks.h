// Which devices share a slot's state, and how values pass among them.

#ifndef FP8_LIB_TRANSFORMS_DEVICES_RANKS_H
#define FP8_LIB_TRANSFORMS_DEVICES_RANKS_H

#include "fp8/Host/Collectives.h"

namespace mlir::fp8 {

struct Sharing {
  /// Whether the same devices have the same state.
  bool isLike(const Sharing &other) const {
    return own == other.own && spansReplicas == other.spansReplicas;
  }
  /// Also reduces along the axes of one that it is like.
  void add(const Sharing &other) {
    for (auto [size, more] : llvm::zip_equal(reduced, other.reduced))
      size = std::max(size, more);
  }

  /// The mesh axes along which each device has a state of its own.
  Spread own;
  /// The others along which amax may differ, so that it has to be reduced.
  Spread reduced;
  bool spansReplicas = false;
};

/// State follows the mesh of the first per-device op that uses it. Without one,
/// every spread is empty, and the host's compiler makes each amax global.
class Ranks {
public:
  /// `uses` are all reads and records. A failure has been diagnosed.
  static FailureOr<Ranks> find(ArrayRef<Operation *> uses, const Host &host);

  /// The leading axes of a tensor in `block` that has an entry for each device.
  /// It has none within a per-device op of another mesh.
  Spread getSpread(Block *block) const;
  /// Each device's entries of a spread tensor, for use in `block`.
  Value bringInScope(Block *block, Value value);

  const Collectives *collectives = nullptr;
  Mesh mesh;
  DenseMap<SlotAttr, Sharing> sharing;
  /// For the report; may be empty.
  StringRef note;

private:
  /// The per-device ops around `block`, outermost first.
  SmallVector<Operation *> getScopes(Block *block) const;

  const Host *host = nullptr;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_RANKS_H
