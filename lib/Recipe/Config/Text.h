// The text of a config file, and errors that point into it.

#ifndef FP8_RECIPE_CONFIG_TEXT_H
#define FP8_RECIPE_CONFIG_TEXT_H

#include "fp8/Files/Nesting.h"
#include "fp8/Support/System.h"
#include <vector>

namespace mlir::fp8::config {

using llvm::Error;
using llvm::Expected;

/// Real files have some hundreds of keys and values, or of words. Each is
/// compared with every name that it could be a slip for.
constexpr size_t maxItems = 50000;

/// An error that starts with its line. readConfig puts the path in front.
template <typename... Args>
Error errorAt(unsigned line, const char *format, Args &&...args) {
  return makeError("{0}: {1}", line,
                   llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// The file with no byte order mark, and with LF line ends.
Expected<std::string> readText(StringRef path);

/// Refuses what comes along when text is copied from a page or a terminal. It
/// would become a part of a key or a flag, which would then be overlooked.
Error refuseStrayCharacters(StringRef text);

class LineIndex {
public:
  explicit LineIndex(StringRef text);
  /// Lines count from 1.
  unsigned getLine(size_t offset) const;

private:
  std::vector<size_t> ends;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_TEXT_H
