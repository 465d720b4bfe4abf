#include "Tree.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

std::string config::normalizeKey(StringRef key) {
  std::string normal = key.trim().lower();
  llvm::replace(normal, '-', '_');
  return normal;
}

const Entry *Node::find(StringRef name) const {
  for (const Entry &entry : llvm::reverse(entries))
    if (normalizeKey(entry.key) == normalizeKey(name))
      return &entry;
  return nullptr;
}

std::string Node::describe() const {
  if (kind == Scalar)
    return "'" + text + "'";
  if (kind == List)
    return "a list of " + std::to_string(entries.size());
  return kind == Null ? "nothing" : "a mapping";
}

std::optional<Tree::Syntax> Tree::detectSyntax(StringRef text) {
  while ((text = text.ltrim()).starts_with('#'))
    text = text.split('\n').second;
  auto opensWith = [&](StringRef pattern) {
    return llvm::Regex(pattern).match(text.take_front(256));
  };
  // A script may open with `{` or `[` too, but no key or flag follows.
  if (opensWith(R"(^\{[[:space:]]*($|["'}/#]|[[:alnum:]_-]+ *:))") ||
      opensWith(R"(^(/[/*]|\[[[:space:]]*["']-))"))
    return Syntax::JSON;
  if (opensWith("^(%YAML|---|- |([\"'][^\n]*|[[:alnum:]_.<-]+)[ \t]*:)"))
    return Syntax::YAML;
  return std::nullopt;
}

void Tree::fail(unsigned line, const Twine &message) {
  if (!failure)
    failure = {line, message.str()};
}

Node &Tree::add(unsigned line, unsigned depth) {
  if (depth > files::kMaxNesting)
    fail(line, Twine("the file is ") + files::kTooDeep);
  if (nodes.size() > maxItems)
    fail(line,
         "the file has more than " + Twine(maxItems) + " keys and values");
  return nodes.emplace_back();
}

Error Tree::read(Syntax syntax) {
  if (size_t offset; !llvm::json::isUTF8(text, &offset))
    return errorAt(getLine(offset),
                   "this line is not UTF-8; save the file as UTF-8");
  if (syntax == Syntax::YAML) {
    readYAML();
  } else if (std::optional<size_t> mistake = readJSON();
             mistake && !text.substr(*mistake).starts_with('"')) {
    // YAML has braces too, and takes what Python prints, such as True. But its
    // reader would let a missing comma pass, which stops JSON's at a quote.
    auto asJSON = std::exchange(failure, std::nullopt);
    readYAML();
    if (failure)
      failure = asJSON;
  }
  return failure ? errorAt(failure->first, "{0}", failure->second)
                 : Error::success();
}
