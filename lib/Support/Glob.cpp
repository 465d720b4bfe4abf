#include "fp8/Support/Glob.h"
#include "fp8/Support/System.h"

using namespace mlir;
using namespace mlir::fp8;

llvm::Expected<Globs> Globs::get(const Options &options, StringRef name) {
  constexpr size_t kMaxAlternatives = 1024;
  Globs globs;
  globs.option = name;
  for (StringRef text : options.getList(name)) {
    Pattern &pattern = globs.patterns.emplace_back();
    pattern.text = text;
    pattern.escaped = std::make_unique<std::string>();
    for (char c : text)
      pattern.escaped->append(c == '[' || c == ']' ? "\\" : "").push_back(c);

    auto plain = llvm::GlobPattern::create(*pattern.escaped, kMaxAlternatives);
    if (!plain)
      return makeError("option '{0}' has the bad pattern '{1}': {2}", name,
                       text, toString(plain.takeError()));
    pattern.readings.push_back(std::move(*plain));
    if (auto classes = llvm::expectedToOptional(
            llvm::GlobPattern::create(text, kMaxAlternatives)))
      pattern.readings.push_back(std::move(*classes));
  }
  return globs;
}

bool Globs::match(ArrayRef<std::string> names) {
  if (patterns.empty())
    return false;
  seen.insert(names.front());
  bool any = false;
  for (Pattern &pattern : patterns)
    for (const llvm::GlobPattern &reading : pattern.readings)
      for (const std::string &name : names)
        if (reading.match(name))
          any = pattern.hasMatched = true;
  return any;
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
