// The values of a state, and the C API.

#include "State.h"
#include "Json.h"
#include <map>
#include <set>

using namespace fp8rt;

Fp8State::Fp8State(StateLayout layout) : layout(std::move(layout)) {
  for (auto [count, length] : this->layout.shapes)
    groups.push_back({std::vector<float>(count),
                      std::vector<float>(count * length),
                      std::vector<int32_t>(count)});
}

/// A scale of 0 was never updated.
static void lower(float &least, float scale) {
  if (scale != 0 && (least == 0 || scale < least))
    least = scale;
}

/// `w#2[5]` and `w[5]` are uses of `w[5]`.
static std::string getUsed(const StateLayout::Slot &slot) {
  std::string name = slot.getBase();
  for (size_t at = 0; (at = name.find('#', at)) != name.npos;)
    name.erase(at, name.find_first_not_of("0123456789", at + 1) - at);
  return name;
}

/// A graph with fewer uses of a weight than `source` may have any of them, so
/// its inputs get the scale that fits them all.
static void coverOtherUses(Fp8State &state, const Fp8State &source,
                           const std::vector<int64_t> &matches) {
  struct Uses {
    std::set<std::string> unmatched;
    float least = 0;
  };
  std::map<std::string, Uses> all;
  const std::vector<StateLayout::Slot> &slots = source.layout.slots;
  for (const StateLayout::Slot &slot : slots) {
    if (slot.tensor != "input")
      continue;
    Uses &uses = all[getUsed(slot)];
    uses.unmatched.insert(slot.getBase());
    lower(uses.least, source.groups[slot.group].scales[slot.row]);
  }
  for (int64_t match : matches)
    if (match >= 0 && slots[match].tensor == "input")
      all[getUsed(slots[match])].unmatched.erase(slots[match].getBase());
  for (size_t i = 0; i < matches.size(); ++i) {
    const StateLayout::Slot &slot = state.layout.slots[i];
    if (matches[i] < 0 || slot.tensor != "input")
      continue;
    if (const Uses &uses = all[getUsed(slots[matches[i]])];
        !uses.unmatched.empty())
      state.groups[slot.group].scales[slot.row] = uses.least;
  }
}

void Fp8State::assign(const Fp8State &source) {
  std::vector<int64_t> matches = matchSlots(layout, source.layout);
  checkSitesAgree(layout, source.layout, matches);
  if (&source == this)
    return;
  for (size_t i = 0; i < matches.size(); ++i) {
    const StateLayout::Slot &slot = layout.slots[i];
    Group &to = groups[slot.group];
    int64_t length = layout.getHistoryLength(slot);
    float *history = &to.histories[slot.row * length];
    to.scales[slot.row] = 0;
    to.counts[slot.row] = 0;
    std::fill_n(history, length, 0.0f);
    if (matches[i] < 0)
      continue;

    const StateLayout::Slot &other = source.layout.slots[matches[i]];
    const Group &from = source.groups[other.group];
    to.scales[slot.row] = from.scales[other.row];
    // A reader on other devices takes the scale that fits every rank's data.
    for (size_t rank = 1; slot.ranks != other.ranks && rank < other.ranks;
         ++rank)
      lower(to.scales[slot.row],
            from.scales[other.row + rank * source.layout.getRankStride(other)]);
    to.counts[slot.row] = from.counts[other.row];
    if (length == source.layout.getHistoryLength(other))
      std::copy_n(&from.histories[other.row * length], length, history);
  }
  if (!layout.updates)
    coverOtherUses(*this, source, matches);
}

static Fp8State readState(const char *path) {
  return readStateFile(notNull(path, "path"));
}

Fp8Status *fp8StateCreate(const char *layout, size_t layoutSize,
                          Fp8State **outState) {
  return guarded([&] {
    *notNull(outState, "outState") = nullptr;
    *outState = new Fp8State(
        StateLayout::parse(JsonReader("the state layout"),
                           {notNull(layout, "layout"), layoutSize}));
  });
}

Fp8Status *fp8StateCreateFromFile(const char *path, Fp8State **outState) {
  return guarded([&] {
    *notNull(outState, "outState") = nullptr;
    *outState = new Fp8State(readState(path));
  });
}

void fp8StateDestroy(Fp8State *state) { delete state; }

const char *fp8StateGetLayout(const Fp8State *state) {
  return state ? state->layout.text.c_str() : "";
}

size_t fp8StateGetNumBuffers(const Fp8State *state) {
  return state ? 3 * state->groups.size() : 0;
}

Fp8Buffer fp8StateGetBuffer(Fp8State *state, size_t index) {
  if (index >= fp8StateGetNumBuffers(state))
    return {};
  Fp8State::Group &group = state->groups[index / 3];
  const int64_t *shape = state->layout.shapes[index / 3].data();
  const Fp8Buffer buffers[] = {{group.scales.data(), shape, 1},
                               {group.histories.data(), shape, 2},
                               {group.counts.data(), shape, 1}};
  return buffers[index % 3];
}

size_t fp8StateGetNumSlots(const Fp8State *state) {
  return state ? state->layout.slots.size() : 0;
}

Fp8Slot fp8StateGetSlot(const Fp8State *state, size_t index) {
  if (index >= fp8StateGetNumSlots(state))
    return {};
  const StateLayout::Slot &slot = state->layout.slots[index];
  return {slot.site.c_str(), slot.tensor.c_str(), slot.format.c_str(),
          state->groups[slot.group].scales[slot.row] != 0};
}

Fp8Status *fp8StateMatch(const Fp8State *state, const Fp8State *source,
                         int64_t *outSlots) {
  return guarded([&] {
    std::vector<int64_t> matches = matchSlots(
        notNull(state, "state")->layout, notNull(source, "source")->layout);
    if (!matches.empty())
      std::copy(matches.begin(), matches.end(), notNull(outSlots, "outSlots"));
  });
}

Fp8Status *fp8StateAssign(Fp8State *state, const Fp8State *source) {
  return guarded(
      [&] { notNull(state, "state")->assign(*notNull(source, "source")); });
}

Fp8Status *fp8StateLoad(Fp8State *state, const char *path) {
  return guarded([&] {
    Fp8State source = readState(path);
    notNull(state, "state");
    try {
      state->assign(source);
    } catch (const Error &error) {
      throw Error(error.code, "the state file '" + std::string(path) +
                                  "' does not match: " + error.what());
    }
  });
}

Fp8Status *fp8StateSave(const Fp8State *state, const char *path) {
  return guarded(
      [&] { writeStateFile(*notNull(state, "state"), notNull(path, "path")); });
}
