#include "Text.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

/// Long launch scripts have some tens of kilobytes.
static constexpr size_t maxMebibytes = 4;

/// Reads in pieces, so that the limit also holds for a pipe.
static Expected<std::string> readBytes(StringRef path) {
  namespace fs = llvm::sys::fs;
  auto fail = [&](Error error) {
    return makeError("cannot read the config file '{0}': {1}", path,
                     toString(std::move(error)));
  };
  Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return fail(file.takeError());
  std::string bytes;
  char piece[1 << 14];
  Expected<size_t> count = fs::readNativeFile(*file, piece);
  while (count && *count > 0 && bytes.size() <= maxMebibytes << 20) {
    bytes.append(piece, *count);
    count = fs::readNativeFile(*file, piece);
  }
  (void)fs::closeFile(*file);
  if (!count)
    return fail(count.takeError());
  if (bytes.size() > maxMebibytes << 20)
    return makeError("{0}: a config file has at most {1} MiB, but this one has "
                     "more",
                     path, maxMebibytes);
  return bytes;
}

Expected<std::string> config::readText(StringRef path) {
  Expected<std::string> text = readBytes(path);
  if (!text)
    return text;
  decodeText(*text);
  if (llvm::is_contained(*text, '\0'))
    return makeError("{0}: a config file is UTF-8 text, or UTF-16 with a byte "
                     "order mark, but this one is not",
                     path);
  std::string lines = llvm::join(llvm::split(*text, "\r\n"), "\n");
  llvm::replace(lines, '\r', '\n');
  return lines;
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
