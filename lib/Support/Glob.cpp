#include "fp8/Support/Glob.h"
#include "fp8/Support/System.h"

using namespace mlir;
using namespace mlir::fp8;

llvm::Expected<Globs> Globs::get(const Options &options, StringRef name) {
  return get(name, options.getList(name));
}

llvm::Expected<Globs> Globs::get(StringRef name, ArrayRef<StringRef> texts) {
  constexpr size_t kMaxAlternatives = 1024;
  Globs globs;
  globs.option = name;
  for (StringRef text : texts) {
    Pattern &pattern = globs.patterns.emplace_back();
    pattern.text = text;
    // Site names end in indices, which are no classes of characters.
    StringRef stem = text;
    while (stem.ends_with("]") &&
           stem.drop_back().rtrim("0123456789").ends_with("["))
      stem = stem.take_front(stem.rfind('['));
    pattern.escaped = std::make_unique<std::string>(stem);
    for (char c : text.drop_front(stem.size()))
      pattern.escaped->append(llvm::isDigit(c) ? "" : "\\").push_back(c);

    auto glob = llvm::GlobPattern::create(*pattern.escaped, kMaxAlternatives);
    if (!glob)
      return makeError("option '{0}' has the bad pattern '{1}': {2}", name,
                       text, toString(glob.takeError()));
    pattern.glob = std::move(*glob);
  }
  return globs;
}

Globs::Match Globs::match(ArrayRef<std::string> names,
                          ArrayRef<std::string> qualified) {
  if (patterns.empty())
    return std::nullopt;
  seen.insert(names.front());
  Match last;
  for (auto [i, each] : llvm::enumerate(patterns)) {
    Pattern &pattern = each;
    auto matches = [&](StringRef name) { return pattern.glob.match(name); };
    if (llvm::any_of(names, matches) ||
        llvm::any_of(qualified, [&](StringRef name) {
          return pattern.text.starts_with(name.take_until([](char c) {
            return c == '/' || c == '[';
          })) && matches(name);
        })) {
      pattern.hasMatched = true;
      last = i;
    }
  }
  return last;
}

llvm::Error Globs::checkAllMatched(StringRef what) const {
  constexpr size_t kShown = 12;
  for (const Pattern &pattern : patterns) {
    if (pattern.hasMatched)
      continue;
    std::string known = llvm::join(seen.getArrayRef().take_front(kShown), ", ");
    if (seen.size() > kShown)
      known += llvm::formatv(" and {0} more", seen.size() - kShown);
    return makeError("the pattern '{0}' of option '{1}' matches no {2}; there "
                     "are {3}",
                     pattern.text, option, what, seen.empty() ? "none" : known);
  }
  return llvm::Error::success();
}
