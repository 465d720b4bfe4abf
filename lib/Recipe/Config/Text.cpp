#include "Text.h"
#include "llvm/ADT/StringExtras.h"
#include <fstream>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

/// Long launch scripts have some tens of kilobytes.
static constexpr size_t maxMebibytes = 4;

Expected<std::string> config::readText(StringRef path) {
  // A pipe has no size to check first.
  std::string text((maxMebibytes << 20) + 1, 0);
  std::ifstream file(path.str(), std::ios::binary);
  if (!file || file.read(text.data(), text.size()).bad())
    return makeError("cannot read the config file '{0}': {1}", path,
                     llvm::errnoAsErrorCode().message());
  if (!file.eof())
    return makeError("{0}: a config file has at most {1} MiB, but this one has "
                     "more",
                     path, maxMebibytes);
  text.resize(file.gcount());
  decodeText(text);
  if (llvm::is_contained(text, '\0'))
    return makeError("{0}: a config file is UTF-8 text, or UTF-16 with a byte "
                     "order mark, but this one is not",
                     path);
  text = llvm::join(llvm::split(text, "\r\n"), "\n");
  llvm::replace(text, '\r', '\n');
  return text;
}

Error config::refuseStrayCharacters(StringRef text) {
  static constexpr std::pair<StringLiteral, StringLiteral> strays[] = {
      {"\xC2\xA0", "a no-break space"},
      {"\xE2\x80\x8B", "a zero-width space"},
      {"\xEF\xBB\xBF", "a byte order mark"},
      {"\x1A", "an end-of-file character"},
      {"\x1B", "a terminal's escape code"}};
  if (text.starts_with("```"))
    return errorAt(1, "this line has a Markdown fence; remove it");
  unsigned number = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    ++number;
    for (auto [bytes, name] : strays)
      if (line.split('#').first.contains(bytes))
        return errorAt(number, "this line has {0}; remove it", name);
  }
  return Error::success();
}

LineIndex::LineIndex(StringRef text) {
  for (auto [offset, c] : llvm::enumerate(text.rtrim()))
    if (c == '\n')
      ends.push_back(offset);
}

unsigned LineIndex::getLine(size_t offset) const {
  return llvm::lower_bound(ends, offset) - ends.begin() + 1;
}
