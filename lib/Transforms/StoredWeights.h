// Weights that arrive in FP8. Their products take the codes as they are or stay
// wide, so no weight is rounded twice.

#ifndef FP8_LIB_TRANSFORMS_STOREDWEIGHTS_H
#define FP8_LIB_TRANSFORMS_STOREDWEIGHTS_H

#include "fp8/Analysis/Sites.h"
#include "fp8/Dialect/FP8/IR/Layout.h"

namespace mlir::fp8 {

/// Replaces each composite that is named as fp8.dequantize by that op. Fails
/// after a diagnostic.
LogicalResult readDequantizeComposites(ModuleOp module);
/// Does the same for the codes that the products of `entry` widen and scale in
/// the host's own ops.
void findDequantizations(func::FuncOp entry, const Host &host);

/// Whether a weight can be cast once, at the root of `path`, with all its
/// slices.
bool canHoist(const Product &product, ArrayRef<Step> path,
              const Origin &origin);

struct StoredWeight {
  /// Nothing if the product has no weight, or a wide one.
  static std::optional<StoredWeight> find(const Product &product,
                                          const Host &host);

  /// Null if the product cannot take the codes.
  DequantizeOp op;
  /// With the contracted axis last.
  BlockShape block;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_STOREDWEIGHTS_H
