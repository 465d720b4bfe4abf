#include "fp8/Files/Checksum.h"
#include <algorithm>
#include <array>

using namespace mlir::fp8;

constexpr std::string_view kMarker = "// fp8.crc32: ";

uint32_t files::updateCrc(uint32_t crc, std::string_view bytes) {
  static const std::array<uint32_t, 256> table = [] {
    std::array<uint32_t, 256> entries{};
    for (uint32_t i = 0; i < entries.size(); ++i) {
      entries[i] = i;
      for (int bit = 0; bit < 8; ++bit)
        entries[i] = entries[i] >> 1 ^ (entries[i] & 1 ? 0xEDB88320 : 0);
    }
    return entries;
  }();
  crc = ~crc;
  for (unsigned char byte : bytes)
    crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8;
  return ~crc;
}

/// Ends of lines are left out, since git and Windows change them.
static std::string makeLine(std::string_view contents) {
  uint32_t crc = 0;
  while (!contents.empty()) {
    size_t size = std::find_if(contents.begin(), contents.end(),
                               [](char c) { return c == '\n' || c == '\r'; }) -
                  contents.begin();
    crc = files::updateCrc(crc, contents.substr(0, size));
    contents.remove_prefix(std::min(size + 1, contents.size()));
  }
  return std::string(kMarker) + std::to_string(crc);
}

/// Empty unless the last line starts with the marker.
static std::string_view findLine(std::string_view contents) {
  contents = contents.substr(0, contents.find_last_not_of(" \r\n") + 1);
  std::string_view line = contents.substr(contents.find_last_of("\r\n") + 1);
  return line.substr(0, kMarker.size()) == kMarker ? line : "";
}

void files::addChecksum(std::string &contents) {
  if (std::string_view line = findLine(contents); !line.empty())
    contents.resize(line.data() - contents.data());
  if (!contents.empty() && contents.back() != '\n')
    contents += '\n';
  contents += makeLine(contents) + '\n';
}

bool files::isDamaged(std::string_view contents) {
  std::string_view line = findLine(contents);
  return !line.empty() &&
         line != makeLine(contents.substr(0, line.data() - contents.data()));
}
