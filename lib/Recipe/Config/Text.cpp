// Undoes what editors and operating systems do to a text file.

#include "Text.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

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

/// Empty for bytes that are not text.
static std::optional<std::string> decode(std::string bytes) {
  // Without a byte-order mark, an ASCII first character shows the byte order.
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))
    bytes.insert(0, bytes[0] == 0 ? "\xFE\xFF" : "\xFF\xFE");
  ArrayRef<char> raw(bytes.data(), bytes.size());
  std::string text;
  if (!llvm::hasUTF16ByteOrderMark(raw))
    // Legacy code pages occur in comments and paths, which are never used.
    text = llvm::json::isUTF8(bytes) ? bytes : llvm::json::fixUTF8(bytes);
  else if (raw.size() % 2 != 0 || !llvm::convertUTF16ToUTF8String(raw, text))
    return std::nullopt;
  if (llvm::is_contained(text, '\0'))
    return std::nullopt;
  return text;
}

/// Skips a Markdown fence or a terminal's colour code, which come along when
/// text is copied.
static bool consumeMarkup(StringRef &rest, bool atLineStart) {
  if (atLineStart && rest.consume_front("```"))
    rest = rest.drop_while(llvm::isAlpha);
  else if (rest.consume_front("\x1B["))
    rest = rest.ltrim("0123456789;").substr(1);
  else
    return false;
  return true;
}

static std::string tidy(StringRef rest) {
  static constexpr std::pair<StringLiteral, char> replacements[] = {
      {"\r\n", '\n'},      {"\r", '\n'},        {"\xC2\xA0", ' '},
      {"\xEF\xBB\xBF", 0}, {"\xE2\x80\x8B", 0}, {"\x1A", 0}};
  std::string text;
  while (!rest.empty()) {
    if (consumeMarkup(rest, text.empty() || text.back() == '\n'))
      continue;
    const auto *found = llvm::find_if(replacements, [&](const auto &pair) {
      return rest.starts_with(pair.first);
    });
    bool replaced = found != std::end(replacements);
    char c = replaced ? found->second : rest.front();
    rest = rest.drop_front(replaced ? found->first.size() : 1);
    if (c == '\n')
      text.resize(StringRef(text).rtrim(" \t").size());
    if (c)
      text += c;
  }
  return text;
}

Expected<std::string> config::readText(StringRef path) {
  Expected<std::string> bytes = readBytes(path);
  if (!bytes)
    return bytes;
  std::optional<std::string> text = decode(std::move(*bytes));
  if (!text)
    return makeError("{0}: a config file is UTF-8 or UTF-16 text, but this one "
                     "is not",
                     path);
  return tidy(*text);
}

LineIndex::LineIndex(StringRef text) {
  for (auto [offset, c] : llvm::enumerate(text.rtrim()))
    if (c == '\n')
      ends.push_back(offset);
}

unsigned LineIndex::getLine(size_t offset) const {
  return llvm::lower_bound(ends, offset) - ends.begin() + 1;
}
