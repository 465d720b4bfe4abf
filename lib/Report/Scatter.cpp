#include "Scatter.h"
#include "Text.h"
#include <algorithm>
#include <cmath>

using namespace mlir::fp8::report;
using std::string;
using Point = Scatter::Point;

// The plot's box. The uniform recipes' names stand to its right.
constexpr double kLeft = 56, kRight = 420, kTop = 10, kBottom = 290;
constexpr double kLineHeight = 14;

static string spell(const char *name, double value) {
  return string(" ") + name + "=\"" + std::to_string(std::lround(value)) + "\"";
}

static string drawText(double x, double y, const char *anchor,
                       const string &text) {
  return "<text" + spell("x", x) + spell("y", y) + " text-anchor=\"" + anchor +
         "\">" + escapeHtml(text) + "</text>";
}

static string drawLine(const char *kind, double x1, double y1, double x2,
                       double y2) {
  return string("<line class=\"") + kind + "\"" + spell("x1", x1) +
         spell("y1", y1) + spell("x2", x2) + spell("y2", y2) + "/>";
}

namespace {
/// Errors are on a logarithmic axis, and one beyond it sits at its edge.
class Axes {
public:
  explicit Axes(const Scatter &scatter) {
    double least = scatter.budget / 2, most = scatter.budget * 2;
    for (const auto *points : {&scatter.front, &scatter.uniform}) {
      for (const Point &point : *points) {
        first = std::min(first, point.time);
        last = std::max(last, point.time);
        least = point.error > 0 ? std::min(least, point.error) : least;
        most = std::max(most, point.error);
      }
    }
    low = std::log10(std::max(least, scatter.budget / 100)) - 0.1;
    high = std::log10(std::min(most, scatter.budget * 1000)) + 0.1;
    double room = std::max(0.04 * (last - first), 0.002);
    first -= room;
    last += room;
  }

  double getX(double time) const {
    return kLeft + (kRight - kLeft) * fit((time - first) / (last - first));
  }
  double getY(double error) const {
    double power = error <= 0 ? low : std::log10(error);
    return kBottom - (kBottom - kTop) * fit((power - low) / (high - low));
  }

  string draw() const {
    string svg = "<rect" + spell("x", kLeft) + spell("y", kTop) +
                 spell("width", kRight - kLeft) +
                 spell("height", kBottom - kTop) + "/>";
    for (int power = -12; power <= 6; ++power) {
      for (double digit : {1, 3}) {
        double error = digit * std::pow(10, power), y = getY(error);
        if (std::log10(error) > low && std::log10(error) < high)
          svg += drawLine("grid", kLeft, y, kRight, y) +
                 drawText(kLeft - 5, y + 4, "end",
                          formatNumber(100 * error) + "%");
      }
    }
    for (double place : {0.05, 0.35, 0.65, 0.95}) {
      double time = first + place * (last - first);
      svg += drawText(getX(time), kBottom + 16, "middle", formatShare(time));
    }
    return svg + drawText((kLeft + kRight) / 2, kBottom + 34, "middle",
                          "estimated time, of that in high precision");
  }

  string drawDot(const char *kind, int radius, const Point &point) const {
    return string("<circle class=\"") + kind + "\"" +
           spell("cx", getX(point.time)) + spell("cy", getY(point.error)) +
           spell("r", radius) + "><title>" +
           escapeHtml(point.label + ": " + formatShare(point.error) + " in " +
                      formatShare(point.time) + " of the time") +
           "</title></circle>";
  }

private:
  /// A figure that is no number has overflowed.
  static double fit(double place) {
    return std::isnan(place) ? 1 : std::clamp(place, 0.0, 1.0);
  }

  double first = 1, last = 1, low, high;
};
} // namespace

/// Recipes lie close together, so their names form a column in their order.
static string drawUniform(const Axes &axes, std::vector<Point> points) {
  std::sort(points.begin(), points.end(), [&](const Point &a, const Point &b) {
    return axes.getY(a.error) < axes.getY(b.error);
  });
  string svg;
  double y = kTop - kLineHeight / 2, left = double(points.size());
  for (const Point &point : points) {
    y = std::min(std::max(y + kLineHeight, axes.getY(point.error)),
                 kBottom - kLineHeight * --left);
    svg += drawLine("grid", axes.getX(point.time), axes.getY(point.error),
                    kRight + 14, y) +
           axes.drawDot("uniform", 4, point) +
           drawText(kRight + 18, y + 4, "start", point.label);
  }
  return svg;
}

string Scatter::render() const {
  Axes axes(*this);
  string path;
  for (const Point &point : front)
    path += (path.empty() ? "M" : "L") +
            std::to_string(std::lround(axes.getX(point.time))) + " " +
            std::to_string(std::lround(axes.getY(point.error)));
  double limit = axes.getY(budget);
  string svg = axes.draw() + drawLine("budget", kLeft, limit, kRight, limit) +
               drawText(kRight - 4, limit - 4, "end", "budget") +
               "<path class=\"front\" d=\"" + path + "\"/>" +
               drawUniform(axes, uniform) + axes.drawDot("plan", 6, plan);
  for (const Point &point : trials)
    svg += axes.drawDot("trial", 4, point);
  return string("<figure><figcaption>") + title +
         "</figcaption><svg viewBox=\"0 0 640 330\" role=\"img\" "
         "aria-label=\"" +
         title + " against estimated time\">" + svg + "</svg></figure>";
}
