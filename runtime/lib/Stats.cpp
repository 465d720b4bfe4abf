#include "Stats.h"
#include <cmath>
#include <cstring>

using namespace fp8rt;
using std::to_string;

constexpr size_t kNumFigures = sizeof(Figures) / sizeof(float),
                 kMostPoints = 256;

/// The noise of rounding alone, for values that fill many powers of two: a
/// twelfth of the squared step, over the mean squared significand.
static double getRoundingNoise(const std::string &format) {
  double step = format.rfind("e5m2", 0) == 0 ? 0.25 : 0.125;
  return step * step / 12 * 0.75 / (2 * std::log(2.0));
}

void Series::plot(const Point &point) {
  if (points.empty() ||
      (points.back().step - 1) / stride != (point.step - 1) / stride)
    return points.push_back(point);
  for (float Figures::*field :
       {&Figures::amax, &Figures::scaleInv, &Figures::saturated,
        &Figures::flushed, &Figures::nonFinite, &Figures::noise}) {
    float &worst = points.back().figures.*field;
    worst = std::max(worst, point.figures.*field);
  }
}

void Series::add(const Figures &figures) {
  ++step;
  if (!(figures.count > 0))
    return;
  ++numSeen;
  // A delayed scale is 1 until its tensor has a value. Those steps would rank
  // tensors by their size, so they count only while there are no others.
  if (row.isDelayed && figures.scaleInv != 1 && !std::exchange(hasScale, true))
    totals = {};
  totals.steps += 1;
  totals.saturated += figures.saturated;
  totals.flushed += figures.flushed;
  totals.nonFinite += figures.nonFinite;
  totals.noise += figures.noise;
  totals.worstNoise = std::max<double>(totals.worstNoise, figures.noise);
  amax = std::max(amax, figures.amax);
  scaleInv = figures.scaleInv;

  plot({step, figures});
  while (points.size() > kMostPoints) {
    stride *= 2;
    for (const Point &point : std::exchange(points, {}))
      plot(point);
  }
}

double Series::getLost() const {
  double noise = totals.noise / totals.steps - getRoundingNoise(row.format);
  // A NaN, which no module returns, must not upset the order.
  return std::fmin(1, (totals.saturated + totals.flushed + totals.nonFinite) /
                              totals.steps +
                          std::max(noise, 0.0));
}

/// JSON has no infinity: a cast without noise, or a tensor of zeros with no
/// scale, gets null.
static Json orNull(double value) {
  return std::isfinite(value) ? Json(value) : Json();
}
static Json toDecibels(double noise) {
  return orNull(10 * std::log10(1 / noise));
}

Json Series::describe() const {
  Json history;
  for (const auto &[at, figures] : points) {
    history["step"].push_back(at);
    history["amax"].push_back(figures.amax);
    history["scale"].push_back(orNull(1 / figures.scaleInv));
    history["snr_db"].push_back(toDecibels(figures.noise));
    history["saturated"].push_back(figures.saturated);
    history["flushed"].push_back(figures.flushed);
    history["non_finite"].push_back(figures.nonFinite);
  }
  return {{"site", row.site},
          {"tensor", row.tensor},
          {"format", row.format},
          {"steps", numSeen},
          {"lost", getLost()},
          {"saturated", totals.saturated / totals.steps},
          {"flushed", totals.flushed / totals.steps},
          {"non_finite", totals.nonFinite / totals.steps},
          {"snr_db", toDecibels(totals.noise / totals.steps)},
          {"least_snr_db", toDecibels(totals.worstNoise)},
          {"amax", amax},
          {"scale", orNull(1 / scaleInv)},
          {"history", std::move(history)}};
}

static std::vector<std::optional<StatsRow>> parseLayout(std::string_view text) {
  JsonReader reader("the statistics' layout");
  Json layout = reader.parse(text);
  reader.checkVersion(reader.getInteger(layout, "version", 1), 1);
  std::vector<std::optional<StatsRow>> rows;
  for (const Json &row : reader.getList(layout, "rows")) {
    rows.emplace_back();
    if (!row.is_null())
      rows.back() = {reader.getText(row, "site"), reader.getText(row, "tensor"),
                     reader.getText(row, "format"),
                     reader.getField(row, "delayed") == true};
  }
  return rows;
}

const std::vector<std::optional<StatsRow>> &
Fp8Stats::check(std::string_view layout, size_t count) {
  auto found = layouts.find(layout);
  if (found == layouts.end())
    found = layouts.emplace(layout, parseLayout(layout)).first;
  if (size_t rows = found->second.size(); count != rows * kNumFigures)
    throw Error(FP8_INVALID_ARGUMENT,
                "the statistics' layout has " + to_string(rows) + " rows of " +
                    to_string(kNumFigures) + " values, but got " +
                    to_string(count) + " values");
  return found->second;
}

void Fp8Stats::add(std::string_view layout, const float *values, size_t count) {
  for (const std::optional<StatsRow> &row : check(layout, count)) {
    Figures figures;
    std::memcpy(&figures, values, sizeof(figures));
    values += kNumFigures;
    if (!row)
      continue;
    auto name = std::tie(row->site, row->tensor, row->format);
    auto place = places.find(name);
    if (place == places.end()) {
      series.emplace_back(*row);
      place = places.emplace(name, series.size() - 1).first;
    }
    series[place->second].add(figures);
  }
}

Json Fp8Stats::describe() const {
  std::multimap<double, const Series *, std::greater<>> order;
  for (const Series &each : series)
    if (!each.isEmpty())
      order.emplace(each.getLost(), &each);
  Json list = Json::array();
  for (const auto &entry : order)
    list.push_back(entry.second->describe());
  return list;
}

Fp8Status *fp8StatsCreate(Fp8Stats **outStats) {
  return guarded([&] {
    *notNull(outStats, "outStats") = nullptr;
    *outStats = new Fp8Stats;
  });
}

void fp8StatsDestroy(Fp8Stats *stats) { delete stats; }

Fp8Status *fp8StatsAdd(Fp8Stats *stats, const char *layout, size_t layoutSize,
                       const float *values, size_t count) {
  return guarded([&] {
    notNull(stats, "stats")
        ->add({notNull(layout, "layout"), layoutSize},
              count ? notNull(values, "values") : values, count);
  });
}

Fp8Status *fp8StatsDescribe(const Fp8Stats *stats, char **outText) {
  return guarded([&] {
    *notNull(outText, "outText") = nullptr;
    *outText = copyText(notNull(stats, "stats")->describe().dump());
  });
}
