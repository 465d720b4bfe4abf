// Runs a product or a kernel on each device's part of its matrices.

#ifndef FP8_LIB_TRANSFORMS_DEVICES_SPLIT_H
#define FP8_LIB_TRANSFORMS_DEVICES_SPLIT_H

#include "fp8/Analysis/Shardings.h"

namespace mlir::fp8 {

/// How the devices divide the work of an FP8 op.
struct Split {
  /// For an amax, a quantize or a dot. An error says why the op cannot be split
  /// as its values are. A dot that is given `depth` divides K by just that.
  static llvm::Expected<Split> plan(Operation *op, const Shardings &shardings,
                                    std::optional<MeshAxes> depth = {});

  /// Gives each device whole rows or columns where `kernel` needs them.
  void fit(KernelOp kernel);
  /// Replaces `kernel` by a per-device op that holds it.
  void distribute(KernelOp kernel, const Host &host) const;
  /// The product of each device's part of K, along a new first axis.
  Value multiplyParts(HostBuilder &b, DotOp dot, Type element) const;
  Placement place(ArrayRef<MeshAxes> axes) const;

  const Shardings *shardings;
  /// All the mesh axes that are not manual yet.
  MeshAxes automatic;
  /// For each axis of a cast's matrix, or of a product's result.
  SmallVector<MeshAxes, 3> domain = {};
  /// For the axis that a product sums over.
  MeshAxes depth = {};
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_SPLIT_H
