// MLIR's parser and printer recurse with no limit, so text is measured first.

#include "Nesting.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::fp8;

/// A region takes one or two brackets, and models nest fewer than ten.
constexpr size_t kMaxBrackets = 1024;
/// A location takes two for each frame of a traceback, and Python allows 1000.
constexpr size_t kMaxWithAliases = 4096;
/// Aliases that each use the one before twice would reach any size.
constexpr size_t kMaxExpansion = 16 << 20;

namespace {
/// An alias, with those that it uses written out.
struct Extent {
  size_t depth = 0, bytes = 0;
};

class Scanner {
public:
  explicit Scanner(StringRef text) : text(text), rest(text) {}

  llvm::Error run() {
    while (!rest.empty()) {
      step();
      if (open.size() > kMaxBrackets)
        return fail("brackets to nest at most {0} deep", kMaxBrackets);
      if (current.depth > kMaxWithAliases)
        return fail("aliases to nest at most {0} deep", kMaxWithAliases);
      if (current.bytes > text.size() + kMaxExpansion)
        return fail("an alias to expand to at most {0} MiB more than the file",
                    kMaxExpansion >> 20);
    }
    return llvm::Error::success();
  }

  bool isLeftOpen() const {
    return !open.empty() || llvm::any_of(locations, [&](StringRef name) {
      return name != defined && !aliases.contains(name);
    });
  }

private:
  llvm::Error fail(const char *expectation, size_t limit) const {
    return makeError("{0}: expected {1}",
                     text.drop_back(rest.size()).count('\n') + 1,
                     llvm::formatv(expectation, limit).str());
  }

  void step() {
    if (rest.starts_with("//")) {
      rest = rest.substr(rest.find('\n'));
      return;
    }
    if (rest.consume_front("->") || rest.consume_front("<="))
      return;
    char c = rest.front();
    if (c == '#' || c == '!')
      return readAlias();
    rest = rest.drop_front();
    if (c == '"')
      skipString();
    else if (c == '(' || c == '[' || c == '{' || c == '<')
      push(c);
    else if (c == ')' || c == ']' || c == '}' || c == '>')
      pop(c);
    else if (c == '\n' && open.empty())
      endDefinition();
  }

  /// Constants are long strings, so this looks at few of their bytes.
  void skipString() {
    StringRef part;
    do
      std::tie(part, rest) = rest.split('"');
    while ((part.size() - part.rtrim('\\').size()) % 2 == 1);
  }

  void push(char bracket) {
    open.push_back(bracket);
    if (!defined.empty())
      current.depth = std::max(current.depth, open.size());
  }

  /// A `>` may be a comparison, as in an affine set.
  void pop(char bracket) {
    if (!open.empty() && (bracket != '>' || open.back() == '<'))
      open.pop_back();
  }

  void readAlias() {
    StringRef name = rest.take_front(rest.find_if_not(
        [](char c) {
          return llvm::isAlnum(c) || StringRef("_$.-").contains(c);
        },
        1));
    rest = rest.drop_front(name.size());
    if (open.empty() && rest.ltrim().starts_with('=')) {
      endDefinition();
      defined = name;
      rest = rest.ltrim().drop_front().ltrim();
    } else if (!defined.empty()) {
      Extent used = aliases.lookup(name);
      current.depth = std::max(current.depth, open.size() + used.depth);
      current.bytes += used.bytes;
    } else if (name.starts_with("#loc")) {
      locations.insert(name);
    }
  }

  void endDefinition() {
    if (!defined.empty())
      aliases[defined] = {current.depth,
                          current.bytes +
                              (text.end() - rest.size() - defined.end())};
    defined = {};
    current = {};
  }

  StringRef text, rest;
  std::string open;
  llvm::StringMap<Extent> aliases;
  /// Those that ops use. They are defined after the module.
  llvm::DenseSet<StringRef> locations;
  /// The alias whose definition is being read, if any.
  StringRef defined;
  Extent current;
};
} // namespace

llvm::Error fp8::checkNesting(StringRef text) { return Scanner(text).run(); }

bool fp8::isLeftOpen(StringRef text) {
  Scanner scanner(text);
  return !llvm::errorToBool(scanner.run()) && scanner.isLeftOpen();
}
