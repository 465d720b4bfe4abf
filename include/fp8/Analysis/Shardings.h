// How the host's compiler will probably divide each value among devices.
//
// This follows a function's annotations through its ops, much as Shardy does. A
// wrong guess may cost communication, so no result may depend on it.

#ifndef FP8_ANALYSIS_SHARDINGS_H
#define FP8_ANALYSIS_SHARDINGS_H

#include "fp8/Host/Placement.h"

namespace mlir::fp8 {

/// Some axes of a mesh, by their positions in it, the major one first. None has
/// the size 1.
using MeshAxes = SmallVector<unsigned, 2>;

/// How one axis of a tensor is divided.
struct Division {
  MeshAxes axes;
  /// An annotation has reached it, if only to say that it is whole.
  bool isKnown = false;
  /// It has an annotation of its own, which allows no more axes.
  bool isFixed = false;
};
using Sharding = SmallVector<Division, 3>;

class Shardings {
public:
  Shardings(func::FuncOp function, const Host &host);

  Sharding get(Value value) const;
  /// The axes that no per-device op around `block` has taken. Nothing if the
  /// function has no mesh, or such an op has another.
  std::optional<MeshAxes> getAutomatic(Block *block) const;

  /// Without those that the mesh lacks.
  MeshAxes findAxes(ArrayRef<std::string> names) const;
  SmallVector<std::string, 1> getNames(ArrayRef<unsigned> axes) const;
  int64_t countParts(ArrayRef<unsigned> axes) const;

  NamedMesh mesh;

private:
  friend class Propagator;

  const Host &host;
  DenseMap<Value, Sharding> known;
  DenseMap<Block *, MeshAxes> automatic;
};

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_SHARDINGS_H
