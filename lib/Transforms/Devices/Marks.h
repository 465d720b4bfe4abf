// What fp8-apply-recipe knows, and leaves for the passes that span devices.

#ifndef FP8_LIB_TRANSFORMS_DEVICES_MARKS_H
#define FP8_LIB_TRANSFORMS_DEVICES_MARKS_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// On the reads and records of a slot: the only mesh axes that its amax is
/// reduced over.
constexpr StringLiteral kAmaxAxesAttr = "fp8.amax_axes";
/// On a collective: the site whose weight it gathers.
constexpr StringLiteral kWeightOfAttr = "fp8.weight_of";
/// On a collective: the site whose weight's gradient it sums.
constexpr StringLiteral kGradientOfAttr = "fp8.gradient_of";
/// On the same: how many leading axes choose a layer or an expert.
constexpr StringLiteral kLayerAxesAttr = "fp8.layer_axes";

/// Whether the slot that `op` reads or records is common along a mesh axis.
inline bool isAmaxReduced(Operation *op, StringRef axis) {
  auto axes = op->getAttrOfType<ArrayAttr>(kAmaxAxesAttr);
  return !axes ||
         llvm::is_contained(axes, StringAttr::get(op->getContext(), axis));
}

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_MARKS_H
