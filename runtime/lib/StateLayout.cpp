// Reads a state layout, and matches the slots of two layouts by name.

#include "Json.h"
#include "State.h"
#include <map>
#include <set>

using namespace fp8rt;

static bool getSwitch(const JsonReader &reader, const Json &object,
                      const char *key) {
  const Json &value = reader.getField(object, key);
  if (!value.is_boolean())
    reader.fail("'" + std::string(key) + "' is not true or false");
  return value;
}

StateLayout StateLayout::parse(const JsonReader &reader,
                               std::string_view text) {
  Json json = reader.parse(text);
  reader.checkVersion(reader.getInteger(json, "version", 1), 1);
  StateLayout layout;
  layout.text = text;
  layout.updates = getSwitch(reader, json, "updates");
  layout.isShared =
      json.contains("shared") && getSwitch(reader, json, "shared");

  std::set<std::string> keys;
  for (const Json &group : reader.getList(json, "groups")) {
    const Json &slots = reader.getList(group, "slots");
    for (size_t row = 0; row < slots.size(); ++row) {
      Slot slot{reader.getText(slots[row], "site"),
                reader.getText(slots[row], "tensor"),
                reader.getText(slots[row], "format"), layout.shapes.size(),
                row};
      if (!keys.insert(slot.site + "/" + slot.tensor).second)
        reader.fail("site '" + slot.site + "' has two slots for its " +
                    slot.tensor);
      layout.slots.push_back(std::move(slot));
    }
    layout.shapes.push_back(
        {static_cast<int64_t>(slots.size()),
         reader.getInteger(group, "history_len", 1, INT32_MAX)});
  }
  return layout;
}

using Sites = std::set<std::string>;

static Sites getSites(const StateLayout &layout) {
  Sites sites;
  for (const StateLayout::Slot &slot : layout.slots)
    sites.insert(slot.site);
  return sites;
}

/// "'a', 'b', 'c' and 9 more"
static std::string list(const Sites &sites) {
  constexpr size_t kMostShown = 4;
  std::string text;
  size_t shown = 0;
  for (const std::string &site : sites) {
    if (shown == kMostShown)
      return text + " and " + std::to_string(sites.size() - shown) + " more";
    text += (shown++ ? ", '" : "'") + site + "'";
  }
  return text;
}

static bool differByPrefix(std::string_view a, std::string_view b) {
  if (a.size() < b.size())
    std::swap(a, b);
  size_t extra = a.size() - b.size();
  return extra > 0 && a[extra - 1] == '/' && a.substr(extra) == b;
}

/// Maps sites in `wanted` to sites in `spare`, each at most once.
static std::map<std::string, std::string> matchSites(const Sites &wanted,
                                                     Sites spare) {
  std::map<std::string, std::string> matches;
  for (const std::string &site : wanted)
    if (spare.erase(site))
      matches[site] = site;

  // A match can settle others: `w` fits both `p/w` and `p/a/w` until `a/w`
  // takes the second.
  while (true) {
    std::map<std::string, Sites> claims;
    std::string ambiguity;
    for (const std::string &site : wanted) {
      if (matches.count(site))
        continue;
      Sites candidates;
      for (const std::string &other : spare)
        if (differByPrefix(site, other))
          candidates.insert(other);
      if (candidates.size() == 1)
        claims[*candidates.begin()].insert(site);
      else if (candidates.size() > 1)
        ambiguity = "site '" + site + "' could be any of the state's " +
                    list(candidates);
    }
    if (claims.empty() && !ambiguity.empty())
      throw Error(FP8_MISMATCH, ambiguity);
    if (claims.empty())
      return matches;
    for (const auto &[other, sites] : claims) {
      if (sites.size() > 1)
        throw Error(FP8_MISMATCH, "the state's site '" + other +
                                      "' could be any of " + list(sites));
      matches[*sites.begin()] = other;
      spare.erase(other);
    }
  }
}

[[noreturn]] static void refuseSlot(const StateLayout::Slot &slot,
                                    const std::string &option,
                                    const std::string &inGraph,
                                    const std::string &inState) {
  throw Error(FP8_MISMATCH, "the " + slot.tensor + " of site '" + slot.site +
                                "' has " + option + " " + inGraph +
                                " in the graph, but " + inState +
                                " in the state; use the state's recipe");
}

std::vector<int64_t> fp8rt::matchSlots(const StateLayout &graph,
                                       const StateLayout &source) {
  std::map<std::pair<std::string, std::string>, size_t> numbers;
  for (size_t i = 0; i < source.slots.size(); ++i)
    numbers[{source.slots[i].site, source.slots[i].tensor}] = i;
  auto sites = matchSites(getSites(graph), getSites(source));

  std::vector<int64_t> matches;
  for (const StateLayout::Slot &slot : graph.slots) {
    auto site = sites.find(slot.site);
    auto found = site == sites.end()
                     ? numbers.end()
                     : numbers.find({site->second, slot.tensor});
    if (found == numbers.end()) {
      matches.push_back(-1);
      continue;
    }
    const StateLayout::Slot &other = source.slots[found->second];
    if (slot.format != other.format)
      refuseSlot(slot, "format", slot.format, other.format);
    // A graph that only reads its state uses the scales alone.
    int64_t length = graph.getHistoryLength(slot);
    if (graph.updates && length != source.getHistoryLength(other))
      refuseSlot(slot, "history length (amax-history-len)",
                 std::to_string(length),
                 std::to_string(source.getHistoryLength(other)));
    matches.push_back(found->second);
  }
  return matches;
}

void fp8rt::checkSitesAgree(const StateLayout &graph, const StateLayout &source,
                            const std::vector<int64_t> &matches) {
  Sites missing = getSites(graph), unused = getSites(source);
  for (size_t i = 0; i < matches.size(); ++i) {
    if (matches[i] < 0)
      continue;
    missing.erase(graph.slots[i].site);
    unused.erase(source.slots[matches[i]].site);
  }
  if (!missing.empty())
    throw Error(FP8_MISMATCH,
                "the graph has sites that the state lacks: " + list(missing) +
                    (unused.empty() ? "" : "; the state has " + list(unused)));
  if (unused.empty())
    return;
  if (graph.slots.empty())
    throw Error(FP8_MISMATCH, "the graph's recipe keeps no state, but the "
                              "state has the sites " +
                                  list(unused));
  if (graph.updates && !source.isShared)
    throw Error(FP8_MISMATCH,
                "the state has sites that the graph lacks: " + list(unused));
}
