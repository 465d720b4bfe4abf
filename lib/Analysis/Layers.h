// Where a site stands in its model.

#ifndef FP8_LIB_ANALYSIS_LAYERS_H
#define FP8_LIB_ANALYSIS_LAYERS_H

#include "fp8/Analysis/Sites.h"

namespace mlir::fp8 {

/// Sets the kind of each head, router and adapter. It finds them by structure,
/// with names as evidence (docs/sites.md).
void findLayerKinds(Sites &sites, func::FuncOp entry, const Host &host);

/// Sets each site's `layers`.
void numberLayers(Sites &sites);

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_LAYERS_H
