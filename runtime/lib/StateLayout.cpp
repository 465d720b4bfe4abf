// Reads a state layout, and matches the slots of two layouts by name.

#include "Json.h"
#include "State.h"
#include <functional>
#include <map>
#include <set>

using namespace fp8rt;

/// 8 GiB of history. The largest models, with a state for each expert, have a
/// tenth of that.
constexpr int64_t kMaxHistoryValues = int64_t(1) << 31;

static bool getSwitch(const JsonReader &reader, const Json &object,
                      const char *key) {
  const Json &value = reader.getField(object, key);
  if (!value.is_boolean())
    reader.fail("'" + std::string(key) + "' is not true or false");
  return value;
}

static size_t getRanks(const JsonReader &reader, const Json &group) {
  if (!group.contains("ranks"))
    return 1;
  size_t ranks = reader.getInteger(group, "ranks", 1, INT32_MAX);
  const Json &axes = reader.getList(group, "axes");
  if (!std::all_of(axes.begin(), axes.end(), std::mem_fn(&Json::is_string)))
    reader.fail("'axes' is not a list of names");
  if (reader.getList(group, "slots").size() % ranks != 0)
    reader.fail("a group's slots are not the same for each of its ranks");
  return ranks;
}

/// Each rank has `count` slots, which are those of the rank before it.
static void checkRank(const JsonReader &reader, const StateLayout::Slot &slot,
                      const std::vector<StateLayout::Slot> &earlier,
                      size_t count) {
  const StateLayout::Slot &model =
      slot.rank ? earlier[earlier.size() - count] : slot;
  std::string site = model.getBase() + "@" + std::to_string(slot.rank);
  if (slot.site != site || slot.tensor != model.tensor ||
      slot.format != model.format)
    reader.fail("it has the " + slot.tensor + " of '" + slot.site +
                "' in place of the " + model.tensor + " of '" + site + "'");
}

StateLayout StateLayout::parse(const JsonReader &reader,
                               std::string_view text) {
  Json json = reader.parse(text);
  reader.checkVersion(reader.getInteger(json, "version", 1), 2);
  StateLayout layout;
  layout.text = text;
  layout.updates = getSwitch(reader, json, "updates");
  layout.isShared =
      json.contains("shared") && getSwitch(reader, json, "shared");

  std::set<std::string> keys;
  int64_t numValues = 0;
  for (const Json &group : reader.getList(json, "groups")) {
    const Json &slots = reader.getList(group, "slots");
    size_t ranks = getRanks(reader, group);
    for (size_t row = 0; row < slots.size(); ++row) {
      Slot slot{reader.getText(slots[row], "site"),
                reader.getText(slots[row], "tensor"),
                reader.getText(slots[row], "format"),
                layout.shapes.size(),
                row,
                row * ranks / slots.size(),
                ranks};
      if (ranks > 1)
        checkRank(reader, slot, layout.slots, slots.size() / ranks);
      if (!keys.insert(slot.site + "/" + slot.tensor).second)
        reader.fail("site '" + slot.site + "' has two slots for its " +
                    slot.tensor);
      layout.slots.push_back(std::move(slot));
    }
    int64_t count = slots.size(),
            length = reader.getInteger(group, "history_len", 1, 1 << 20);
    if ((numValues += count * length) > kMaxHistoryValues)
      reader.fail("its histories have more than " +
                  std::to_string(kMaxHistoryValues) +
                  " entries in all; lower amax-history-len");
    layout.shapes.push_back({count, length});
  }
  return layout;
}

using Sites = std::set<std::string, std::less<>>;

static Sites getSites(const StateLayout &layout) {
  Sites sites;
  for (const StateLayout::Slot &slot : layout.slots)
    sites.insert(slot.getBase());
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

/// For each of `wanted`, those of `spare` that differ from it by a prefix.
static std::map<std::string, Sites> findCandidates(const Sites &wanted,
                                                   const Sites &spare) {
  auto forEachEnd = [](const Sites &sites, const Sites &ends, auto visit) {
    for (const std::string &site : sites)
      for (size_t at = 0; (at = site.find('/', at)) != site.npos;)
        if (auto end = ends.find(std::string_view(site).substr(++at));
            end != ends.end())
          visit(site, *end);
  };
  std::map<std::string, Sites> candidates;
  forEachEnd(wanted, spare,
             [&](auto &site, auto &end) { candidates[site].insert(end); });
  forEachEnd(spare, wanted,
             [&](auto &site, auto &end) { candidates[end].insert(site); });
  return candidates;
}

/// Maps sites in `all` to sites in `spare`, each at most once.
static std::map<std::string, std::string> matchSites(const Sites &all,
                                                     Sites spare) {
  std::map<std::string, std::string> matches;
  Sites wanted;
  for (const std::string &site : all)
    if (spare.erase(site))
      matches[site] = site;
    else
      wanted.insert(site);

  // A match can settle others: `w` fits both `p/w` and `p/a/w` until `a/w`
  // takes the second.
  while (true) {
    std::map<std::string, Sites> claims;
    std::string ambiguity;
    for (const auto &[site, candidates] : findCandidates(wanted, spare)) {
      if (candidates.size() == 1)
        claims[*candidates.begin()].insert(site);
      else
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
      wanted.erase(*sites.begin());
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

[[noreturn]] static void refuseRanks(const StateLayout::Slot &slot,
                                     const StateLayout::Slot &other) {
  auto describe = [](size_t ranks) -> std::string {
    return ranks == 1
               ? "one scale for all devices"
               : "a scale for each of " + std::to_string(ranks) + " ranks";
  };
  throw Error(FP8_MISMATCH,
              "the " + slot.tensor + " of site '" + slot.getBase() + "' has " +
                  describe(slot.ranks) + " in the graph, but " +
                  describe(other.ranks) +
                  " in the state; use the state's mesh, reduce-amax and "
                  "amax-axes, or start from the weights alone");
}

std::vector<int64_t> fp8rt::matchSlots(const StateLayout &graph,
                                       const StateLayout &source) {
  std::map<std::pair<std::string, std::string>, size_t> numbers;
  for (size_t i = 0; i < source.slots.size(); ++i)
    numbers.try_emplace({source.slots[i].getBase(), source.slots[i].tensor}, i);
  auto sites = matchSites(getSites(graph), getSites(source));

  std::vector<int64_t> matches;
  for (const StateLayout::Slot &slot : graph.slots) {
    auto site = sites.find(slot.getBase());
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
    if (graph.updates && slot.ranks != other.ranks)
      refuseRanks(slot, other);
    size_t rank = slot.ranks == other.ranks ? slot.rank : 0;
    matches.push_back(found->second + rank * source.getRankStride(other));
  }
  return matches;
}

void fp8rt::checkSitesAgree(const StateLayout &graph, const StateLayout &source,
                            const std::vector<int64_t> &matches) {
  Sites missing = getSites(graph), unused = getSites(source);
  for (size_t i = 0; i < matches.size(); ++i) {
    if (matches[i] < 0)
      continue;
    missing.erase(graph.slots[i].getBase());
    unused.erase(source.slots[matches[i]].getBase());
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
