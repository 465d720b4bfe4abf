// llvm::json keeps no positions, so the YAML reader builds the tree for both
// syntaxes. The JSON reader decodes JSON's strings and explains its mistakes.

#include "Tree.h"
#include "fp8/Support/Json.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;
namespace yaml = llvm::yaml;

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

/// Where the comment at `start` ends; `start` if there is none. The tests on
/// the character before it spare the bare globs and URLs of YAML's flow style.
static size_t skipComment(StringRef text, size_t start) {
  StringRef rest = text.substr(start);
  char before = start > 0 ? text[start - 1] : ' ';
  if ((rest.starts_with("//") && before != ':') ||
      (rest.starts_with("#") && llvm::isSpace(before)))
    return std::min(text.find('\n', start), text.size());
  if (rest.starts_with("/*") && !llvm::isAlnum(before) && before != '*')
    if (size_t end = text.find("*/", start + 2); end != StringRef::npos)
      return end + 2;
  return start;
}

/// The offset of the quote that closes the one at `start`.
static size_t skipString(StringRef text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && text[end] != text[start] && text[end] != '\n')
    end += text[end] == '\\' && text[start] == '"' ? 2 : 1;
  return std::min(end, text.size() - 1);
}

/// Blanks out comments, tabs and trailing commas. Every line keeps its number.
static std::string cleanJSON(StringRef source) {
  std::string text = source.str();
  // Past the last `*/`, each `/*` would search all the rest in vain.
  size_t last = 0, lastClose = source.rfind("*/");
  for (size_t i = 0; i < text.size(); ++i) {
    bool isUnclosed = (lastClose == StringRef::npos || i > lastClose) &&
                      source.substr(i).starts_with("/*");
    for (size_t j = i, end = isUnclosed ? i : skipComment(text, i); j < end;
         ++j)
      text[j] = text[j] == '\n' ? '\n' : ' ';
    char &c = text[i];
    if (llvm::isSpace(c)) {
      c = c == '\n' ? '\n' : ' ';
      continue;
    }
    if (c == ':' && text[last] == '"') {
      // YAML wants the colon on its key's line.
      std::swap(text[++last], c);
      continue;
    }
    if ((c == '}' || c == ']') && text[last] == ',')
      text[last] = ' ';
    if (c == '"' || (c == '\'' && StringRef("{[,:").contains(text[last])))
      i = skipString(text, i);
    last = i;
  }
  return text;
}

/// YAML forbids tabs in indentation, but editors put them there. One tab is one
/// level: the least indentation that the file makes with spaces.
static std::string cleanYAML(StringRef source) {
  size_t level = 8;
  for (StringRef line : llvm::split(source, '\n'))
    if (line.starts_with(' ') && !line.ltrim().starts_with('#'))
      level = std::min(level, line.find_first_not_of(' '));
  std::string text;
  for (StringRef line : llvm::split(source, '\n')) {
    size_t indent = 0;
    for (char c : line.take_while(llvm::isSpace))
      indent += c == '\t' ? level - indent % level : 1;
    text += std::string(indent, ' ') + line.ltrim().str() + '\n';
  }
  return text;
}

std::optional<Tree::Syntax> Tree::detectSyntax(StringRef text) {
  while (size_t end = skipComment(text = text.ltrim(), 0))
    text = text.substr(end);
  auto opensWith = [&](StringRef pattern) {
    return llvm::Regex(pattern).match(text.take_front(256));
  };
  // A script may open with `{` or `[` too, but no key or flag follows.
  if (opensWith(R"(^\{[[:space:]]*($|["'}/#]|[[:alnum:]_-]+ *:))") ||
      opensWith(R"(^\[[[:space:]]*["']-)"))
    return Syntax::JSON;
  if (opensWith("^(%YAML|---|- |([\"'][^\n]*|[[:alnum:]_.<-]+)[ \t]*:)"))
    return Syntax::YAML;
  return std::nullopt;
}

class Tree::Builder {
public:
  Builder(StringRef text, std::deque<Node> &nodes)
      : text(text), lines(text), nodes(nodes) {}

  Expected<const Node *> buildRoot() {
    llvm::SourceMgr manager;
    manager.setDiagHandler(
        [](const llvm::SMDiagnostic &diagnostic, void *self) {
          static_cast<Builder *>(self)->fail(diagnostic.getLoc(),
                                             diagnostic.getMessage().lower());
        },
        this);
    yaml::Stream stream(text, manager);
    const Node *root = &nodes.front();
    for (yaml::Document &document : stream) {
      yaml::Node *source = document.getRoot();
      if (source && root->kind != Node::Null && !isa<yaml::NullNode>(source))
        fail(source->getSourceRange().Start,
             "more follows the end of the document");
      if (const Node *node = build(source, 0); node->kind != Node::Null)
        root = node;
      if (failedLine)
        break;
    }
    if (failedLine)
      return errorAt(failedLine, "cannot parse this line: {0}", failure);
    return root;
  }

private:
  unsigned getLine(llvm::SMLoc place) const {
    return lines.getLine(place.isValid() ? place.getPointer() - text.data()
                                         : text.size());
  }

  void fail(llvm::SMLoc place, const Twine &message) {
    if (failedLine)
      return;
    failedLine = getLine(place);
    failure = message.str();
  }

  /// After a failure nothing may advance the parser: it would skip the rest of
  /// the node, recursing without a limit.
  const Node *build(yaml::Node *source, unsigned depth) {
    if (!source || failedLine)
      return &nodes.front();
    if (auto *alias = dyn_cast<yaml::AliasNode>(source))
      return resolve(*alias);
    Node &node = nodes.emplace_back();
    if (depth > maxNesting) {
      fail(source->getSourceRange().Start,
           "it nests deeper than " + Twine(maxNesting) + " levels");
    } else if (nodes.size() > maxItems) {
      fail(source->getSourceRange().Start,
           "it has more than " + Twine(maxItems) + " keys and values");
    } else if (auto *scalar = dyn_cast<yaml::ScalarNode>(source)) {
      buildScalar(*scalar, node);
    } else if (auto *block = dyn_cast<yaml::BlockScalarNode>(source)) {
      node = {Node::Scalar, block->getValue().trim().str()};
    } else if (auto *list = dyn_cast<yaml::SequenceNode>(source)) {
      buildList(*list, node, depth);
    } else if (auto *mapping = dyn_cast<yaml::MappingNode>(source)) {
      buildMapping(*mapping, node, depth);
    }
    if (!source->getAnchor().empty())
      anchors[source->getAnchor()] = &node;
    return &node;
  }

  const Node *resolve(yaml::AliasNode &alias) {
    auto place = llvm::SMLoc::getFromPointer(alias.getName().data());
    const Node *node = anchors.lookup(alias.getName());
    if (!node) {
      fail(place, "there is no anchor for '*" + alias.getName() +
                      "'; put text that starts with * in quotes");
      return &nodes.front();
    }
    // The readers go through a value and its items once for each use.
    repeated += 1 + node->text.size();
    for (const Entry &entry : node->entries)
      repeated += 1 + entry.key.size() + entry.value->text.size();
    if (repeated > maxRepeated)
      fail(place, "its aliases repeat too much text");
    return node;
  }

  static void buildScalar(yaml::ScalarNode &scalar, Node &node) {
    StringRef raw = scalar.getRawValue().trim();
    if (raw == "~" || raw.equals_insensitive("null"))
      return;
    node.kind = Node::Scalar;
    // Only the JSON reader joins the halves of an escaped surrogate pair.
    if (raw.starts_with('"'))
      if (auto json = expectedToOptional(llvm::json::parse(raw))) {
        node.text = json->getAsString()->str();
        return;
      }
    SmallString<64> storage;
    node.text = scalar.getValue(storage).trim().str();
  }

  void buildList(yaml::SequenceNode &list, Node &node, unsigned depth) {
    node.kind = Node::List;
    for (yaml::Node &item : list) {
      node.entries.push_back(
          {"", getLine(item.getSourceRange().Start), build(&item, depth + 1)});
      if (failedLine)
        return;
    }
  }

  void buildMapping(yaml::MappingNode &mapping, Node &node, unsigned depth) {
    node.kind = Node::Mapping;
    SmallVector<const Node *> merged;
    for (yaml::KeyValueNode &pair : mapping) {
      const Node *key = build(pair.getKey(), depth + 1);
      const Node *value = failedLine ? key : build(pair.getValue(), depth + 1);
      if (failedLine)
        return;
      unsigned line = getLine(pair.getKey()->getSourceRange().Start);
      if (key->text != "<<")
        node.entries.push_back({key->text.substr(0, maxKeySize), line, value});
      else
        merged.push_back(value);
    }
    if (!merged.empty())
      merge(merged, node, mapping.getSourceRange().Start);
  }

  /// YAML's `<<`: a mapping's own keys win, and then the earlier merge.
  void merge(ArrayRef<const Node *> merged, Node &node, llvm::SMLoc place) {
    llvm::StringSet<> seen;
    for (const Entry &entry : node.entries)
      seen.insert(normalizeKey(entry.key));
    auto add = [&](const Node &from) {
      if (from.kind != Node::Mapping)
        return fail(place, "'<<' takes mappings, but got " + from.describe());
      if ((mergedEntries += from.entries.size() + 1) > maxMergedEntries)
        return fail(place, "it merges too many keys");
      for (const Entry &entry : from.entries)
        if (seen.insert(normalizeKey(entry.key)).second)
          node.entries.push_back(entry);
    };
    for (const Node *from : merged) {
      if (from->kind != Node::List)
        add(*from);
      else
        for (size_t i = 0; i < from->entries.size() && !failedLine; ++i)
          add(*from->entries[i].value);
    }
  }

  /// Keys are copied where values are shared, so these bound the memory.
  static constexpr size_t maxKeySize = 256, maxMergedEntries = 100000,
                          maxRepeated = 1 << 18;

  StringRef text;
  LineIndex lines;
  std::deque<Node> &nodes;
  llvm::StringMap<const Node *> anchors;
  size_t mergedEntries = 0, repeated = 0;
  unsigned failedLine = 0;
  std::string failure;
};

/// The line and cause of the first mistake, if `text` is meant as strict JSON.
static std::optional<std::pair<unsigned, std::string>>
findJSONMistake(StringRef text) {
  if (!text.ltrim("{[ \n").starts_with('"'))
    return std::nullopt;
  std::string message = toString(parseJSON(text).takeError());
  // It reads "[line:column, byte=offset]: cause".
  unsigned line;
  auto [place, cause] = StringRef(message).split("]: ");
  if (!place.consume_front("[") || place.consumeInteger(10, line))
    return std::nullopt;
  return {
      {std::min(line, LineIndex(text).getLine(text.size())), cause.lower()}};
}

Expected<Tree> Tree::parse(StringRef source, Syntax syntax) {
  bool isJSON = syntax == Syntax::JSON;
  std::string text = isJSON ? cleanJSON(source) : cleanYAML(source);
  Tree tree;
  Expected<const Node *> root = Builder(text, *tree.nodes).buildRoot();
  // Whatever YAML allows may stand, such as Python's True. But its reader also
  // lets a missing comma pass.
  auto mistake = isJSON ? findJSONMistake(text) : std::nullopt;
  if (mistake && (!root || StringRef(mistake->second).contains("expected ,"))) {
    consumeError(root.takeError());
    return errorAt(mistake->first, "this is not valid JSON: {0}",
                   mistake->second);
  }
  if (!root)
    return root.takeError();
  tree.root = *root;
  return tree;
}
