// A report (docs/report.md) as people read it. The compiler and the runtime
// share this, so it uses neither of them, nor LLVM.

#ifndef FP8_REPORT_PAGE_H
#define FP8_REPORT_PAGE_H

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::fp8::report {

/// One HTML page that needs no other file. Nothing if `json` is no report.
std::optional<std::string> renderPage(std::string_view json);
/// A few lines for a terminal. Nothing if `json` is no report.
std::optional<std::string> renderSummary(std::string_view json);

/// Aligned columns for a terminal, of which the first `numTexts` are flush
/// left. No cell can hold a control character.
std::string renderColumns(const std::vector<std::vector<std::string>> &rows,
                          size_t numTexts);
/// With four significant digits.
std::string formatNumber(double value);

} // namespace mlir::fp8::report

#endif // FP8_REPORT_PAGE_H
