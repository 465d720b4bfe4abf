// Says what becomes of each product, while the products are still there.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_OUTCOME_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_OUTCOME_H

#include "../Selection.h"

namespace mlir::fp8 {

/// Tells later passes on each site, and the user in the report's findings, in
/// remarks, and in a warning if nothing is converted.
void recordOutcome(ModuleOp module, const Host &host, const Entries &entries);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_OUTCOME_H
