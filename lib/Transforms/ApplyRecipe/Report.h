// Tells the user what became of each product.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_REPORT_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_REPORT_H

#include "Selection.h"

namespace mlir::fp8 {

/// The JSON text of docs/report.md.
std::string buildReport(const Sites &sites, const Selection &selection,
                        const Host &host, const Options &options);

/// Emits the remarks, the warning for a graph with nothing converted, and the
/// errors of `strict`.
LogicalResult diagnose(const Sites &sites, const Selection &selection,
                       func::FuncOp entry, const Options &options);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_REPORT_H
