// JSON from outside. LLVM's parser recurses with no limit.

#ifndef FP8_SUPPORT_JSON_H
#define FP8_SUPPORT_JSON_H

#include "fp8/Support/System.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp8 {

/// Fails if `text` nests deeper than any of our formats could need.
inline llvm::Error checkJSONNesting(StringRef text) {
  constexpr int64_t kMaxDepth = 64;
  int64_t depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      isInString = !isInString;
    else if (isInString)
      i += c == '\\';
    else if ((depth += (c == '[' || c == '{') - (c == ']' || c == '}')) >
             kMaxDepth)
      return makeError("nested too deeply; the limit is {0} levels", kMaxDepth);
  }
  return llvm::Error::success();
}

inline llvm::Expected<llvm::json::Value> parseJSON(StringRef text) {
  if (llvm::Error error = checkJSONNesting(text))
    return error;
  return llvm::json::parse(text);
}

} // namespace mlir::fp8

#endif // FP8_SUPPORT_JSON_H
