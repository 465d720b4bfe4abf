// Figures over steps, as inline SVG.

#ifndef FP8_LIB_REPORT_PLOT_H
#define FP8_LIB_REPORT_PLOT_H

#include <string>
#include <vector>

namespace mlir::fp8::report {

struct Plot {
  enum class Unit { Logarithmic, Decibels, Share };

  /// With a caption and labelled axes.
  std::string render() const;
  /// The line alone, for a table's cell.
  std::string renderSmall() const;

  const char *title;
  Unit unit;
  /// Of one length. A value that the axis cannot show leaves a gap.
  std::vector<double> steps, values;
};

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_PLOT_H
