// Numbers and names as text.

#ifndef FP8_LIB_REPORT_TEXT_H
#define FP8_LIB_REPORT_TEXT_H

#include "fp8/Report/Page.h"

namespace mlir::fp8::report {

/// A NaN, which stands for no figure, gives a dash in each of these.
std::string formatShare(double share);
std::string formatDecibels(double decibels);

/// Safe between tags, and within an attribute's double quotes.
std::string escapeHtml(std::string_view text);

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_TEXT_H
