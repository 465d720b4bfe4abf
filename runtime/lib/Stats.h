// Each tensor's statistics over a run. Everything here throws Error.

#ifndef FP8RT_LIB_STATS_H
#define FP8RT_LIB_STATS_H

#include "Json.h"
#include "fp8rt/report.h"
#include <map>
#include <optional>

namespace fp8rt {

/// One row of a module's `fp8.stats` result (docs/formats.md).
struct Figures {
  float count, amax, scaleInv, saturated, flushed, nonFinite, noise;
};

struct StatsRow {
  std::string site, tensor, format;
  bool isDelayed;
};

/// One tensor's figures.
class Series {
public:
  explicit Series(StatsRow row) : row(std::move(row)) {}

  void add(const Figures &figures);
  bool isEmpty() const { return points.empty(); }
  double getLost() const;
  Json describe() const;

private:
  /// The worst figures of `stride` steps, and the first of those that ran.
  struct Point {
    int64_t step;
    Figures figures;
  };
  struct Totals {
    double steps, saturated, flushed, nonFinite, noise, worstNoise;
  };

  void plot(const Point &point);

  StatsRow row;
  std::vector<Point> points;
  int64_t step = 0, stride = 1, numSeen = 0;
  Totals totals = {};
  bool hasScale = false;
  float amax = 0, scaleInv = 0;
};

/// A copy for the caller to free with fp8TextDestroy.
char *copyText(const std::string &text);

} // namespace fp8rt

struct Fp8Stats {
  /// Throws unless `count` values fit the layout.
  const std::vector<std::optional<fp8rt::StatsRow>> &
  check(std::string_view layout, size_t count);
  void add(std::string_view layout, const float *values, size_t count);
  fp8rt::Json describe() const;

private:
  std::map<std::string, std::vector<std::optional<fp8rt::StatsRow>>,
           std::less<>>
      layouts;
  std::map<std::tuple<std::string, std::string, std::string>, size_t,
           std::less<>>
      places;
  std::vector<fp8rt::Series> series;
};

#endif // FP8RT_LIB_STATS_H
