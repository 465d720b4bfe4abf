// Weighs options, scopes, defaults and the cost model for each site.

#ifndef FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H
#define FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H

#include "../Selection.h"

namespace mlir::fp8 {

/// Gives each fp8.site its recipe and any reason, and the module its options.
/// Returns the sites that stay wide though no option or default asked for that.
/// A failure has been diagnosed.
FailureOr<DenseSet<const Site *>> selectSites(const Sites &sites,
                                              func::FuncOp entry,
                                              const Host &host,
                                              const Options &options);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SELECT_SELECTOR_H
