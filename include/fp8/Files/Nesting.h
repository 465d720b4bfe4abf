// The one limit on how deeply JSON, YAML and scripts may nest. Their readers
// recurse, so without it a small file could overflow the stack.

#ifndef FP8_FILES_NESTING_H
#define FP8_FILES_NESTING_H

#include <cstdint>
#include <string_view>

namespace mlir::fp8::files {

/// Real files nest five levels at most.
constexpr unsigned kMaxNesting = 64;
constexpr char kTooDeep[] = "nested too deeply; the limit is 64 levels";

/// For the JSON libraries that have no limit of their own.
inline bool isTooDeep(std::string_view json) {
  int64_t depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < json.size() && depth <= kMaxNesting; ++i) {
    char c = json[i];
    if (c == '"')
      isInString = !isInString;
    else if (isInString)
      i += c == '\\';
    else
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMaxNesting;
}

} // namespace mlir::fp8::files

#endif // FP8_FILES_NESTING_H
