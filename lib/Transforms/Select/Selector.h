// Weighs options, scopes, defaults and the cost model for each site.

#ifndef FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H
#define FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H

#include "../Selection.h"

namespace mlir::fp8 {

/// What patterns see of a product that has a weight but no site.
Site standIn(const Product &product);

/// Gives each fp8.site its recipe and any reason, and the module its options.
/// Returns the products of weights that stay wide, though no option or default
/// asked for that. A failure has been diagnosed.
FailureOr<DenseSet<const Product *>> selectSites(const Entries &entries,
                                                 const Host &host,
                                                 const ModuleOptions &options);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H
