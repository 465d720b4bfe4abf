// Scaling state: its layout and its values. Everything here throws Error.

#ifndef FP8RT_LIB_STATE_H
#define FP8RT_LIB_STATE_H

#include "fp8rt/state.h"
#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace fp8rt {

class JsonReader;

struct StateLayout {
  struct Slot {
    std::string site, tensor, format;
    size_t group, row;
    /// Among the devices that each keep a state for this tensor.
    size_t rank = 0, ranks = 1;

    /// The site's name without the rank.
    std::string getBase() const {
      return ranks > 1 ? site.substr(0, site.rfind('@')) : site;
    }
  };

  static StateLayout parse(const JsonReader &reader, std::string_view text);
  int64_t getHistoryLength(const Slot &slot) const {
    return shapes[slot.group][1];
  }
  /// The rows from a slot to that of the next rank.
  size_t getRankStride(const Slot &slot) const {
    return shapes[slot.group][0] / slot.ranks;
  }

  std::string text;
  bool updates;
  /// The slots of several graphs, so no one graph need have them all.
  bool isShared;
  /// Each group's number of slots and history length.
  std::vector<std::array<int64_t, 2>> shapes;
  std::vector<Slot> slots;
};

/// As fp8StateMatch.
std::vector<int64_t> matchSlots(const StateLayout &graph,
                                const StateLayout &source);
/// Refuses the unmatched sites that fp8StateAssign does.
void checkSitesAgree(const StateLayout &graph, const StateLayout &source,
                     const std::vector<int64_t> &matches);

/// As fp8StateSave.
void writeStateFile(const Fp8State &state, const std::string &path);
Fp8State readStateFile(const std::string &path);

} // namespace fp8rt

struct Fp8State {
  struct Group {
    std::vector<float> scales, histories;
    std::vector<int32_t> counts;
  };

  /// All zeros.
  explicit Fp8State(fp8rt::StateLayout layout);
  void assign(const Fp8State &source);

  fp8rt::StateLayout layout;
  std::vector<Group> groups;
};

#endif // FP8RT_LIB_STATE_H
