#include "Text.h"
#include <algorithm>
#include <charconv>
#include <cmath>

using namespace mlir::fp8;

/// Unlike printf, it ignores the locale, which the host program may have set.
static std::string format(double value, std::chars_format style, int digits,
                          const char *unit) {
  char text[400];
  if (std::isnan(value))
    return "-";
  char *end = std::to_chars(text, std::end(text), value, style, digits).ptr;
  return std::string(text, end) + unit;
}

std::string report::formatNumber(double value) {
  return format(value, std::chars_format::general, 4, "");
}

std::string report::formatShare(double share) {
  if (share >= 0 && share < 1e-5)
    return share == 0 ? "0" : "<0.001%";
  return format(100 * share, std::chars_format::fixed, share < 0.01 ? 3 : 1,
                "%");
}

std::string report::formatDecibels(double decibels) {
  return format(decibels, std::chars_format::fixed, 1, " dB");
}

/// Spells out the characters that a terminal would obey, or a browser drop.
static std::string showControls(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char c = text[i], next = i + 1 < text.size() ? text[i + 1] : 0;
    // U+0080 to U+009F, in UTF-8.
    bool isWide = c == 0xC2 && next >= 0x80 && next < 0xA0;
    if (c >= ' ' && c != 0x7F && !isWide) {
      shown += text[i];
      continue;
    }
    c = text[i += isWide];
    const char *digits = "0123456789abcdef";
    shown += {'\\', 'x', digits[c / 16], digits[c % 16]};
  }
  return shown;
}

std::string report::escapeHtml(std::string_view text) {
  std::string escaped;
  for (char c : showControls(text))
    escaped += c == '&'    ? "&amp;"
               : c == '<'  ? "&lt;"
               : c == '>'  ? "&gt;"
               : c == '"'  ? "&quot;"
               : c == '\'' ? "&#39;"
                           : std::string(1, c);
  return escaped;
}

static size_t countCharacters(std::string_view text) {
  return std::count_if(text.begin(), text.end(),
                       [](char c) { return (c & 0xC0) != 0x80; });
}

std::string
report::renderColumns(const std::vector<std::vector<std::string>> &rows,
                      size_t numTexts) {
  // One very long name must not pad every line.
  constexpr size_t kWidest = 80;
  std::vector<size_t> widths;
  for (const std::vector<std::string> &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] =
          std::clamp(countCharacters(showControls(row[i])), widths[i], kWidest);
  }
  std::string text;
  for (const std::vector<std::string> &row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::string cell = showControls(row[i]);
      std::string gap(widths[i] - std::min(widths[i], countCharacters(cell)),
                      ' ');
      text += (i ? "  " : "") + (i < numTexts ? cell + gap : gap + cell);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}
