#include "Search.h"
#include "Scatter.h"
#include "Table.h"
#include <algorithm>

using namespace mlir::fp8::report;
using std::string;
using std::to_string;

constexpr size_t kNumPrinted = 12;

static double getNumber(const Json &object, const char *key) {
  return toNumber(object.at(key));
}

static string formatRise(double share) {
  return (share < 0 ? "-" : "+") + formatShare(std::abs(share));
}

namespace {
struct Search {
  explicit Search(const Json &report)
      : fields(report.at("search")), plan(fields.at("plan")),
        isTraining(fields.at("training").get<bool>()) {
    for (const Json &note : get(report, "notes"))
      notes.push_back(toText(note));
  }

  double getTime(const Json &entry) const {
    return getNumber(entry, "seconds") / getNumber(fields, "wide_seconds");
  }

  /// A layer's figure under the candidate of that name; 0 for high precision.
  double lookUp(const Json &layer, const char *key, const Json &name) const {
    const Json &candidates = fields.at("candidates");
    for (size_t i = 0; i < candidates.size(); ++i)
      if (candidates.at(i).at("name") == name)
        return toNumber(layer.at(key).at(i));
    return 0;
  }

  /// The layers that are set apart, the most harmful first. Those that were
  /// decided together have one reason, and stay together.
  std::vector<const Json *> listApart() const {
    std::map<string, std::pair<double, std::vector<const Json *>>> groups;
    for (const Json &layer : fields.at("layers")) {
      if (!layer.contains("reason"))
        continue;
      double share =
          lookUp(layer, "loss", plan.at("base")) / getNumber(fields, "budget");
      if (isTraining)
        share += std::pow(lookUp(layer, "gradient", plan.at("base")) /
                              getNumber(fields, "gradient_budget"),
                          2);
      auto &[most, members] =
          groups.try_emplace(toText(layer.at("reason"))).first->second;
      most = std::max(most, std::isnan(share) ? HUGE_VAL : share);
      members.push_back(&layer);
    }
    std::multimap<double, std::vector<const Json *>, std::greater<>> ordered;
    for (const auto &[reason, group] : groups)
      ordered.insert(group);
    std::vector<const Json *> layers;
    for (const auto &[share, members] : ordered)
      layers.insert(layers.end(), members.begin(), members.end());
    return layers;
  }

  string countLayers() const {
    std::vector<const Json *> apart = listApart();
    size_t count = fields.at("layers").size(),
           wide = std::count_if(apart.begin(), apart.end(), [](auto *layer) {
             return layer->at("choice") == "wide";
           });
    string text = to_string(count - apart.size()) + " of " + to_string(count) +
                  " layers run under " + toText(plan.at("base"));
    if (apart.size() > wide)
      text += ", " + to_string(apart.size() - wide) + " under other recipes";
    return wide ? text + ", " + to_string(wide) + " wide" : text;
  }

  std::vector<string> listSentences() const {
    if (!plan.contains("verified"))
      return {};
    const Json &verified = plan.at("verified");
    string gradient;
    if (isTraining)
      gradient = " The gradient was off by " +
                 formatShare(getNumber(verified, "gradient")) +
                 "; its budget is " +
                 formatShare(getNumber(fields, "gradient_budget")) + ".";
    return {countLayers() + ". On " + toText(fields.at("device")) +
                ", all take an estimated " + formatShare(getTime(plan)) +
                " of their wide time.",
            "On " + to_string(fields.at("batches").at("verifying").size()) +
                " held-out batches the loss changed by " +
                formatRise(getNumber(verified, "loss")) + ", give or take " +
                formatShare(getNumber(verified, "noise")) + "; the budget is " +
                formatShare(getNumber(fields, "budget")) + "." + gradient};
  }

  /// Those that have all their products in FP8.
  std::vector<const Json *> listUniform() const {
    std::vector<const Json *> entries;
    for (const Json &entry : fields.at("candidates"))
      if (!entry.at("keeps_products").get<bool>())
        entries.push_back(&entry);
    return entries;
  }

  const Json &fields, &plan;
  bool isTraining;
  std::vector<string> notes;
};
} // namespace

static string renderScatter(const Search &search, const char *key,
                            const char *budget, const char *title) {
  auto locate = [&](const Json &entry, string label) {
    return Scatter::Point{search.getTime(entry), getNumber(entry, key),
                          std::move(label)};
  };
  Scatter scatter{title, getNumber(search.fields, budget)};
  for (const Json &entry : search.fields.at("front"))
    scatter.front.push_back(locate(entry, ""));
  for (const Json *entry : search.listUniform())
    scatter.uniform.push_back(locate(*entry, toText(entry->at("name"))));
  for (const Json &entry : search.fields.at("trials"))
    scatter.trials.push_back(locate(entry, entry.at("held_out") == true
                                               ? "measured on held-out batches"
                                               : "measured while choosing"));
  scatter.plan = locate(search.plan, "the plan");
  return scatter.render();
}

static string renderLayers(const Search &search) {
  std::vector<string> headings{">#", "layer", "choice", ">wide time", ">loss"};
  if (search.isTraining)
    headings.emplace_back(">gradient");
  headings.emplace_back("reason");
  Table table("layers", headings);
  const Json &layers = search.fields.at("layers");
  // Those that are set apart come first.
  for (bool isApart : {true, false}) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const Json &layer = layers.at(i), &choice = layer.at("choice");
      if (layer.contains("reason") != isApart)
        continue;
      table.addRow(!isApart);
      table.addNumber(i + 1, to_string(i + 1));
      table.addText(toText(layer.at("name")), "name");
      table.addText(toText(choice));
      table.addShare(getNumber(layer, "wide_seconds") /
                     getNumber(search.fields, "wide_seconds"));
      table.addShare(search.lookUp(layer, "loss", choice));
      if (search.isTraining)
        table.addShare(search.lookUp(layer, "gradient", choice));
      table.addText(toText(get(layer, "reason")), "prose");
    }
  }
  string html = "<h2>Layers</h2>\n" + table.finish();
  if (search.fields.at("skipped").empty())
    return html;
  Table skipped("skipped", {"layer", "reason"});
  for (const Json &layer : search.fields.at("skipped")) {
    skipped.addRow();
    skipped.addText(toText(layer.at("name")), "name");
    skipped.addText(toText(layer.at("reason")), "prose");
  }
  return html + "<h2>Not searched</h2>\n" + skipped.finish();
}

string mlir::fp8::report::renderSearch(const Json &report) {
  Search search(report);
  string html = "<h1>FP8 search</h1>\n";
  for (const string &sentence : search.listSentences())
    html += "<p>" + escapeHtml(sentence) + "</p>\n";
  for (const string &note : search.notes)
    html += "<p class=\"note\">" + escapeHtml(note) + "</p>\n";
  html += "<h2>Error against time</h2>\n<p>The large dot is the plan, and the "
          "line has the plans for other budgets. Each named dot is one recipe "
          "for all layers. Those are estimates; rings are plans that were "
          "run.</p>\n<div class=\"scatters\">" +
          renderScatter(search, "loss", "budget", "Rise of the loss");
  if (search.isTraining)
    html += renderScatter(search, "gradient", "gradient_budget",
                          "Error of the gradient");
  return html + "</div>\n" + renderLayers(search);
}

string mlir::fp8::report::summarizeSearch(const Json &report) {
  Search search(report);
  string text;
  for (const std::vector<string> &lines :
       {search.listSentences(), search.notes})
    for (const string &line : lines)
      text += renderColumns({{line}}, 1);

  std::vector<std::vector<string>> rows{
      {"estimates", "time", "loss", search.isTraining ? "gradient" : ""}};
  auto addRow = [&](const string &name, const Json &entry) {
    rows.push_back(
        {name, formatShare(search.getTime(entry)),
         formatRise(getNumber(entry, "loss")),
         search.isTraining ? formatShare(getNumber(entry, "gradient")) : ""});
  };
  addRow("the plan", search.plan);
  for (const Json *entry : search.listUniform())
    addRow(toText(entry->at("name")), *entry);
  text += "\n" + renderColumns(rows, 1);

  std::vector<const Json *> apart = search.listApart();
  if (apart.empty())
    return text;
  rows = {{"set apart", "choice", "reason"}};
  for (size_t i = 0; i < std::min(kNumPrinted, apart.size()); ++i)
    rows.push_back({toText(apart[i]->at("name")),
                    toText(apart[i]->at("choice")),
                    toText(apart[i]->at("reason"))});
  text += "\n" + renderColumns(rows, 3);
  if (apart.size() > kNumPrinted)
    text += "and " + to_string(apart.size() - kNumPrinted) +
            " more, which the page lists\n";
  return text;
}
