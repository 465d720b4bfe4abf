#include "Assets.h"
#include "Fields.h"
#include "Plot.h"
#include "Search.h"
#include "Table.h"
#include <map>

using namespace mlir::fp8;
using namespace mlir::fp8::report;
using std::string;
using std::to_string;

constexpr size_t kNumPlotted = 5, kNumPrinted = 8;

namespace {
/// One entry of the report's `stats`.
struct Tensor {
  string text(const char *key) const { return toText(get(*fields, key)); }
  double number(const char *key) const { return toNumber(get(*fields, key)); }
  Plot plot(const char *key, const char *title, Plot::Unit unit) const {
    const Json &history = fields->at("history");
    Plot plot{title, unit, {}, {}};
    for (size_t i = 0; i < history.at("step").size(); ++i) {
      plot.steps.push_back(history.at("step").at(i).get<double>());
      plot.values.push_back(toNumber(history.at(key).at(i)));
    }
    return plot;
  }

  const Json *fields;
};

struct Report {
  explicit Report(std::string_view json) : fields(Json::parse(json)) {
    for (const Json &entry : get(fields, "stats"))
      tensors.push_back({&entry});
  }

  string getHeadline() const {
    const Json &gemms = fields.at("gemms");
    size_t converted = 0;
    for (const Json &gemm : gemms)
      converted += gemm.at("converted").get<bool>();
    return to_string(converted) + " of " + to_string(gemms.size()) +
           " products run in FP8.";
  }

  Json fields;
  /// The worst first.
  std::vector<Tensor> tensors;
};
} // namespace

static string renderWorst(const Report &report) {
  string html =
      "<h2>Worst tensors</h2>\n<p><b>Lost</b> is what a better scale "
      "could save: the share of non-zero values that flush to zero, saturate "
      "or are not finite, plus the noise beyond the format's own "
      "rounding.</p>\n";
  for (size_t i = 0; i < std::min(kNumPlotted, report.tensors.size()); ++i) {
    const Tensor &tensor = report.tensors[i];
    html += "<section><h3>" + escapeHtml(tensor.text("site")) + " <span>" +
            escapeHtml(tensor.text("tensor") + " in " + tensor.text("format") +
                       ", lost " + formatShare(tensor.number("lost"))) +
            "</span></h3><div class=\"plots\">";
    using Unit = Plot::Unit;
    for (const Plot &plot :
         {tensor.plot("amax", "amax", Unit::Logarithmic),
          tensor.plot("scale", "scale", Unit::Logarithmic),
          tensor.plot("snr_db", "signal to noise", Unit::Decibels),
          tensor.plot("flushed", "flushed to zero", Unit::Share),
          tensor.plot("saturated", "saturated", Unit::Share)})
      html += plot.render();
    html += "</div></section>\n";
  }
  return html;
}

static string renderTensors(const Report &report) {
  Table table("tensors", {"site", "tensor", "format", ">lost", ">flushed",
                          ">saturated", ">not finite", ">SNR", ">least SNR",
                          ">largest amax", ">last scale", ">steps"});
  for (const Tensor &tensor : report.tensors) {
    table.addRow();
    table.addText(tensor.text("site"), "name");
    table.addText(tensor.text("tensor"));
    table.addText(tensor.text("format"));
    for (const char *key : {"lost", "flushed", "saturated", "non_finite"})
      table.addShare(tensor.number(key));
    for (const char *key : {"snr_db", "least_snr_db"})
      table.addDecibels(tensor.number(key));
    for (const char *key : {"amax", "scale"})
      table.addNumber(
          tensor.number(key), formatNumber(tensor.number(key)),
          tensor.plot(key, key, Plot::Unit::Logarithmic).renderSmall());
    table.addNumber(tensor.number("steps"), tensor.text("steps"));
  }
  return "<h2>Tensors</h2>\n" + table.finish();
}

/// The place in `tensors` of the worst one for each site and tensor role. A
/// product's site stands for all its slices, and for attention's tensors.
using Places = std::map<std::pair<string, string>, size_t>;
static Places findPlaces(const Report &report) {
  Places places;
  for (size_t i = 0; i < report.tensors.size(); ++i) {
    string site = report.tensors[i].text("site"),
           role = report.tensors[i].text("tensor");
    places.try_emplace({site, role}, i);
    while (site.size() > 1 && site.back() == ']' &&
           site.rfind('[') != string::npos)
      places.try_emplace({site.erase(site.rfind('[')), role}, i);
    if (size_t at = site.rfind("/attn/"); at != string::npos)
      places.try_emplace({site.substr(0, at) + "/attn", role}, i);
  }
  return places;
}

/// The worst of a product's operands; past the last tensor if there is none.
static size_t findWorst(const Json &gemm, const Places &places, size_t none) {
  string role = toText(gemm.at("role")), unused = role == "fprop"   ? "grad"
                                                  : role == "dgrad" ? "input"
                                                                    : "weight";
  size_t worst = none;
  for (const char *tensor : {"input", "weight", "grad"}) {
    auto found = places.find({toText(gemm.at("site")), tensor});
    if (found != places.end() && tensor != unused && gemm.at("converted"))
      worst = std::min(worst, found->second);
  }
  return worst;
}

static string describeRecipe(const Json &gemm, const Json &outermost) {
  if (!gemm.at("converted"))
    return "";
  const Json &recipe = gemm.contains("recipe") ? gemm.at("recipe") : outermost;
  return (recipe.contains("recipe") ? toText(recipe.at("recipe")) : "MS-AMP") +
         ", " + toText(get(gemm, "formats"), " \u00d7 ");
}

static string renderSites(const Report &report) {
  const Json &gemms = report.fields.at("gemms");
  Places places = findPlaces(report);
  size_t none = report.tensors.size();
  std::multimap<size_t, size_t> order;
  for (size_t i = 0; i < gemms.size(); ++i)
    order.emplace(findWorst(gemms.at(i), places, none), i);

  std::vector<string> headings{">#", "site", "role",
                               ">batch \u00d7 M \u00d7 N \u00d7 K"};
  if (none)
    headings.insert(headings.end(), {">lost", "by"});
  headings.insert(headings.end(), {"recipe", "kernel", "reason"});
  Table table("sites", headings);
  for (auto [worst, i] : order) {
    const Json &gemm = gemms.at(i);
    bool isConverted = gemm.at("converted");
    table.addRow(!isConverted);
    table.addNumber(i + 1, to_string(i + 1));
    table.addText(toText(gemm.at("site")), "name");
    table.addText(toText(gemm.at("role")) +
                  (get(gemm, "recomputed") == true ? ", recomputed" : ""));
    double work = 1;
    for (const Json &size : get(gemm, "shape"))
      work *= toNumber(size);
    table.addNumber(work, toText(get(gemm, "shape"), " \u00d7 "));
    if (none) {
      table.addShare(worst < none ? report.tensors[worst].number("lost") : NAN);
      table.addText(worst < none ? report.tensors[worst].text("tensor") : "");
    }
    table.addText(describeRecipe(gemm, report.fields.at("recipe")));
    bool isPortable =
        get(report.fields.at("recipe"), "target") == "portable" ||
        (gemm.contains("partitioned") && !gemm.contains("kernel"));
    table.addText(isConverted && isPortable ? "portable ops"
                                            : toText(get(gemm, "kernel")));
    table.addText(toText(get(gemm, isConverted ? "portable" : "reason")),
                  "prose");
  }
  return "<h2>Sites</h2>\n" + table.finish();
}

static string renderHeader(const Report &report) {
  string html = "<h1>FP8 report</h1>\n<p>" + report.getHeadline();
  if (report.tensors.empty())
    html += " For statistics, run with <code>stats</code> on, and save the "
            "report after the run.";
  html += "</p>\n<p class=\"options\">";
  for (const auto &option : report.fields.at("recipe").items())
    html += "<code>" +
            escapeHtml(option.key() + "=" + toText(option.value(), ",")) +
            "</code> ";
  html += "</p>\n";
  for (const Json &note : get(report.fields, "notes"))
    html += "<p class=\"note\">" + escapeHtml(toText(note)) + "</p>\n";
  return html;
}

std::optional<string> report::renderPage(std::string_view json) try {
  Report report(json);
  bool hasStats = !report.tensors.empty();
  string body =
      report.fields.contains("search")
          ? renderSearch(report.fields)
          : renderHeader(report) + (hasStats ? renderWorst(report) : "") +
                renderSites(report) + (hasStats ? renderTensors(report) : "");
  return string(
             "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" "
             "content=\"default-src "
             "'none'; style-src 'unsafe-inline'; script-src "
             "'unsafe-inline'\">\n"
             "<meta name=\"viewport\" content=\"width=device-width\">\n"
             "<title>FP8 report</title>\n<style>\n") +
         kStyle + "</style>\n" + body + "<script>\n" + kScript +
         "</script>\n</html>\n";
} catch (const Json::exception &) {
  return std::nullopt;
}

std::optional<string> report::renderSummary(std::string_view json) try {
  Report report(json);
  if (report.fields.contains("search"))
    return summarizeSearch(report.fields);
  size_t count = std::min(kNumPrinted, report.tensors.size());
  if (count == 0)
    return report.getHeadline() + "\n";
  std::vector<std::vector<string>> rows{{"site", "tensor", "format", "lost",
                                         "flushed", "saturated", "SNR",
                                         "amax"}};
  for (size_t i = 0; i < count; ++i) {
    const Tensor &t = report.tensors[i];
    rows.push_back(
        {t.text("site"), t.text("tensor"), t.text("format"),
         formatShare(t.number("lost")), formatShare(t.number("flushed")),
         formatShare(t.number("saturated")), formatDecibels(t.number("snr_db")),
         formatNumber(t.number("amax"))});
  }
  return report.getHeadline() + " The worst " + to_string(count) + " of " +
         to_string(report.tensors.size()) + " tensors:\n" +
         renderColumns(rows, 3);
} catch (const Json::exception &) {
  return std::nullopt;
}
