#include "Plot.h"
#include "Text.h"
#include <algorithm>
#include <cmath>
#include <utility>

using namespace mlir::fp8::report;
using std::to_string;
using Unit = Plot::Unit;

namespace {
/// The places of a plot's values, from 0 to 1 along each axis.
class Frame {
public:
  explicit Frame(const Plot &plot) : plot(plot) {
    for (double value : plot.values) {
      if (std::isfinite(transform(value))) {
        low = std::min(low, transform(value));
        high = std::max(high, transform(value));
      }
    }
    if (isEmpty())
      return;
    // A least span keeps small changes looking small.
    if (plot.unit == Unit::Share) {
      low = 0;
      high = std::max(high, 1e-3);
    } else {
      double span = plot.unit == Unit::Decibels ? 3 : 1,
             room = std::max(0.0, span - (high - low)) / 2;
      low -= room;
      high += room;
    }
  }

  bool isEmpty() const { return low > high; }

  std::string getLabel(bool isHigh) const {
    double value = isHigh ? high : low;
    return escapeHtml(plot.unit == Unit::Share ? formatShare(value)
                      : plot.unit == Unit::Decibels
                          ? formatDecibels(value)
                          : formatNumber(std::exp2(value)));
  }

  /// A path in that box. Its round caps show a lone value as a dot.
  std::string draw(int left, int top, int width, int height) const {
    std::string path, previous;
    bool isOpen = false;
    for (size_t i = 0; i < plot.values.size(); ++i) {
      double span = plot.steps.back() - plot.steps.front(),
             x = span > 0 ? (plot.steps[i] - plot.steps.front()) / span : 0.5,
             y = (high - transform(plot.values[i])) / (high - low);
      bool wasOpen = std::exchange(isOpen, std::isfinite(x + y));
      if (!isOpen)
        continue;
      std::string point = to_string(left + std::lround(x * width)) + " " +
                          to_string(top + std::lround(y * height));
      if (!wasOpen || point != previous)
        path += wasOpen ? "L" + point : "M" + point + "h0";
      previous = point;
    }
    return "<path d=\"" + path + "\"/>";
  }

private:
  double transform(double value) const {
    return plot.unit == Unit::Logarithmic ? std::log2(value) : value;
  }

  const Plot &plot;
  double low = HUGE_VAL, high = -HUGE_VAL;
};
} // namespace

static std::string label(int x, int y, const char *anchor,
                         const std::string &text) {
  return "<text x=\"" + to_string(x) + "\" y=\"" + to_string(y) +
         "\" text-anchor=\"" + anchor + "\">" + text + "</text>";
}

std::string Plot::render() const {
  Frame frame(*this);
  std::string svg = "<rect x=\"62\" y=\"3\" width=\"166\" height=\"80\"/>";
  auto getStep = [](double step) { return to_string(std::llround(step)); };
  if (frame.isEmpty())
    svg += label(145, 47, "middle", "no values");
  else
    svg += frame.draw(65, 7, 160, 72) +
           label(58, 12, "end", frame.getLabel(true)) +
           label(58, 82, "end", frame.getLabel(false)) +
           label(62, 96, "start", "step " + getStep(steps.front())) +
           label(228, 96, "end", getStep(steps.back()));
  return std::string("<figure><figcaption>") + title +
         "</figcaption><svg viewBox=\"0 0 230 100\" role=\"img\" "
         "aria-label=\"" +
         title + " over steps\">" + svg + "</svg></figure>";
}

std::string Plot::renderSmall() const {
  Frame frame(*this);
  if (frame.isEmpty())
    return "";
  return "<svg class=\"small\" viewBox=\"0 0 64 18\"><title>" +
         frame.getLabel(false) + " to " + frame.getLabel(true) + "</title>" +
         frame.draw(2, 2, 60, 14) + "</svg>";
}
