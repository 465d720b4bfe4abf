// Error against time, as inline SVG.

#ifndef FP8_LIB_REPORT_SCATTER_H
#define FP8_LIB_REPORT_SCATTER_H

#include <string>
#include <vector>

namespace mlir::fp8::report {

struct Scatter {
  struct Point {
    /// Shares: of the wide time, and of the loss or the gradient.
    double time, error;
    std::string label;
  };

  std::string render() const;

  const char *title;
  double budget;
  /// The best plan for each budget, which a line joins.
  std::vector<Point> front = {};
  std::vector<Point> uniform = {}, trials = {};
  Point plan = {};
};

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_SCATTER_H
