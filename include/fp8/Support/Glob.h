// The patterns of one option, matched against names.

#ifndef FP8_SUPPORT_GLOB_H
#define FP8_SUPPORT_GLOB_H

#include "fp8/Support/Options.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/GlobPattern.h"
#include <set>

namespace mlir::fp8 {

class Globs {
public:
  /// `options` must outlive the result.
  static llvm::Expected<Globs> get(const Options &options, StringRef name);
  /// The same, for patterns that are a part of the option `name`.
  static llvm::Expected<Globs> get(StringRef name, ArrayRef<StringRef> texts);

  /// The index of the last pattern that matches.
  using Match = std::optional<size_t>;

  bool empty() const { return patterns.empty(); }
  /// Matches the names of a thing. The first of them is the one that errors
  /// show. A qualified name counts only for a pattern that spells out its first
  /// part, so that `p*` does not match all of `params/`.
  Match match(ArrayRef<std::string> names, ArrayRef<std::string> qualified);
  /// Fails for a pattern that has matched no `what` so far.
  llvm::Error checkAllMatched(StringRef what) const;

private:
  struct Pattern {
    StringRef text;
    /// The glob refers to it.
    std::unique_ptr<std::string> escaped;
    llvm::GlobPattern glob;
    bool hasMatched = false;
  };

  StringRef option;
  std::vector<Pattern> patterns;
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>
      seen;
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_GLOB_H
