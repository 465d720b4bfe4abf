// The kinds of layer that FP8 harms most, and gains least from.

#ifndef FP8_ANALYSIS_LAYERKINDS_H
#define FP8_ANALYSIS_LAYERKINDS_H

#include "fp8/Analysis/Sites.h"

namespace mlir::fp8 {

enum class LayerKind { Head, Router, Adapter };
/// As the option keep-layers spells it.
StringRef stringifyLayerKind(LayerKind kind);

/// Finds them by structure, with names as evidence (docs/sites.md). An ordinary
/// layer has no entry.
DenseMap<const Site *, LayerKind>
findLayerKinds(const Sites &sites, func::FuncOp entry, const Host &host);

/// On a product that stays wide for its kind: which operand is the weight.
/// msamp-level stores that as it does any other layer's.
constexpr StringLiteral kKeptWeightAttr = "fp8.kept_weight";

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_LAYERKINDS_H
