// The C functions that give people a report or a state to read.

#include "File.h"
#include "State.h"
#include "Stats.h"
#include "fp8/Report/Page.h"
#include <cstring>
#include <strings.h>

using namespace fp8rt;
namespace report = mlir::fp8::report;

char *fp8rt::copyText(const std::string &text) {
  return std::strcpy(new char[text.size() + 1], text.c_str());
}

void fp8TextDestroy(char *text) { delete[] text; }

static std::string check(std::optional<std::string> rendered) {
  if (!rendered)
    throw Error(FP8_INVALID_ARGUMENT, "the text is not a report of fp8-opt");
  return std::move(*rendered);
}

Fp8Status *fp8ReportSummarize(const char *text, size_t size, char **outText) {
  return guarded([&] {
    *notNull(outText, "outText") = nullptr;
    *outText =
        copyText(check(report::renderSummary({notNull(text, "report"), size})));
  });
}

Fp8Status *fp8ReportSave(const char *text, size_t size, const char *path) {
  return guarded([&] {
    std::string_view json(notNull(text, "report"), size);
    const char *suffix = std::strrchr(notNull(path, "path"), '.');
    if (suffix && strcasecmp(suffix, ".html") == 0)
      return replaceFile(path, check(report::renderPage(json)));
    if (!suffix || strcasecmp(suffix, ".json") != 0)
      throw Error(FP8_INVALID_ARGUMENT,
                  "a report is a .html or .json file, but got '" +
                      std::string(path) + "'");
    check(report::renderSummary(json));
    replaceFile(path, json);
  });
}

static std::vector<std::string> describe(const Fp8State &state,
                                         const StateLayout::Slot &slot) {
  const Fp8State::Group &group = state.groups[slot.group];
  int64_t length = state.layout.getHistoryLength(slot);
  const float *history = &group.histories[slot.row * length];
  float scale = group.scales[slot.row];
  // A history rotates to the left. With one entry, it keeps nothing.
  auto formatAmax = [&](float amax) {
    return report::formatNumber(length > 1 ? amax : NAN);
  };
  return {slot.site,
          slot.tensor,
          slot.format,
          scale == 0 ? "unset" : report::formatNumber(scale),
          formatAmax(history[length - 1]),
          formatAmax(*std::max_element(history, history + length)),
          std::to_string(group.counts[slot.row])};
}

Fp8Status *fp8StateSummarize(const Fp8State *state, char **outText) {
  return guarded([&] {
    *notNull(outText, "outText") = nullptr;
    std::vector<std::vector<std::string>> rows{{"site", "tensor", "format",
                                                "scale", "last amax",
                                                "largest amax", "steps"}};
    for (const StateLayout::Slot &slot : notNull(state, "state")->layout.slots)
      rows.push_back(describe(*state, slot));
    *outText = copyText(report::renderColumns(rows, 3));
  });
}
