// The text of a config file, and errors that point into it.

#ifndef FP8_RECIPE_CONFIG_TEXT_H
#define FP8_RECIPE_CONFIG_TEXT_H

#include "fp8/Support/System.h"
#include <vector>

namespace mlir::fp8::config {

using llvm::Error;
using llvm::Expected;

/// Real files nest five levels at most. The limit keeps recursion shallow.
constexpr unsigned maxNesting = 64;
/// Real files have some hundreds of keys and values, or of words. Each is
/// compared with every name that it could be a slip for.
constexpr size_t maxItems = 50000;

/// An error that starts with its line. readConfig puts the path in front.
template <typename... Args>
Error errorAt(unsigned line, const char *format, Args &&...args) {
  return makeError("{0}: {1}", line,
                   llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// The file as UTF-8, with LF line ends and no blanks before them.
Expected<std::string> readText(StringRef path);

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
