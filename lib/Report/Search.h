// A search's report (docs/search.md) as people read it. Both functions throw a
// Json::exception for one that is damaged.

#ifndef FP8_LIB_REPORT_SEARCH_H
#define FP8_LIB_REPORT_SEARCH_H

#include "Fields.h"

namespace mlir::fp8::report {

/// The body of a page.
std::string renderSearch(const Json &report);
/// For a terminal.
std::string summarizeSearch(const Json &report);

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_SEARCH_H
