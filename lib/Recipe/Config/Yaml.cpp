// YAML to a tree, with its anchors and merges.

#include "Tree.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

using namespace mlir;
using namespace mlir::fp8::config;
namespace yaml = llvm::yaml;

namespace {
class YamlReader {
public:
  explicit YamlReader(Tree &tree) : tree(tree), null(&tree.add(1, 0)) {}

  const Node *buildRoot() {
    llvm::SourceMgr manager;
    manager.setDiagHandler(
        [](const llvm::SMDiagnostic &diagnostic, void *self) {
          static_cast<YamlReader *>(self)->fail(
              diagnostic.getLoc(), diagnostic.getMessage().lower());
        },
        this);
    yaml::Stream stream(tree.text, manager);
    const Node *root = null;
    for (yaml::Document &document : stream) {
      yaml::Node *source = document.getRoot();
      if (source && root->kind != Node::Null && !isa<yaml::NullNode>(source))
        fail(source->getSourceRange().Start,
             "more follows the end of the document");
      if (const Node *node = build(source, 0); node->kind != Node::Null)
        root = node;
      if (tree.failure)
        break;
    }
    return root;
  }

private:
  unsigned getLine(llvm::SMLoc place) const {
    return tree.getLine(place.isValid() ? place.getPointer() - tree.text.data()
                                        : tree.text.size());
  }

  void fail(llvm::SMLoc place, const Twine &message) {
    tree.fail(getLine(place),
              "cannot parse this line: " + message +
                  (hasTabs ? "; indent with spaces, not tabs" : ""));
  }

  /// After a failure nothing may advance the parser: it would skip the rest of
  /// the node, recursing without a limit.
  const Node *build(yaml::Node *source, unsigned depth) {
    if (!source || tree.failure)
      return null;
    if (auto *alias = dyn_cast<yaml::AliasNode>(source))
      return resolve(*alias);
    Node &node = tree.add(getLine(source->getSourceRange().Start), depth);
    if (tree.failure)
      return null;
    if (auto *scalar = dyn_cast<yaml::ScalarNode>(source)) {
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
      return null;
    }
    repeat(*node, place);
    return node;
  }

  /// A value and its items are copied or read once for each use.
  void repeat(const Node &node, llvm::SMLoc place) {
    constexpr size_t maxRepeated = 1 << 18;
    repeated += 1 + node.text.size();
    for (const Entry &entry : node.entries)
      repeated += 1 + entry.key.size() + entry.value->text.size();
    if (repeated > maxRepeated)
      fail(place, "its aliases repeat too much text");
  }

  static void buildScalar(yaml::ScalarNode &scalar, Node &node) {
    StringRef raw = scalar.getRawValue().trim();
    if (raw == "~" || raw.equals_insensitive("null"))
      return;
    SmallString<64> storage;
    node = {Node::Scalar, scalar.getValue(storage).trim().str()};
  }

  void buildList(yaml::SequenceNode &list, Node &node, unsigned depth) {
    node.kind = Node::List;
    for (yaml::Node &item : list) {
      node.entries.push_back(
          {"", getLine(item.getSourceRange().Start), build(&item, depth + 1)});
      if (tree.failure)
        return;
    }
  }

  void buildMapping(yaml::MappingNode &mapping, Node &node, unsigned depth) {
    node.kind = Node::Mapping;
    SmallVector<const Node *> merged;
    for (yaml::KeyValueNode &pair : mapping) {
      const Node *key = build(pair.getKey(), depth + 1);
      const Node *value =
          tree.failure ? key : build(pair.getValue(), depth + 1);
      if (tree.failure)
        return;
      llvm::SMLoc place = pair.getKey()->getSourceRange().Start;
      // Such a comment would become a part of the key after it, and hide that.
      if (StringRef start(place.getPointer(), key->text.size() > 1 ? 2 : 0);
          isa<yaml::ScalarNode>(pair.getKey()) &&
          (start == "//" || start == "/*"))
        return fail(place, "a comment in YAML starts with #");
      if (key->text != "<<")
        node.entries.push_back({key->text, getLine(place), value});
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
      repeat(from, place);
      for (const Entry &entry : from.entries)
        if (seen.insert(normalizeKey(entry.key)).second)
          node.entries.push_back(entry);
    };
    for (const Node *from : merged) {
      if (tree.failure)
        return;
      if (from->kind != Node::List)
        add(*from);
      else
        for (size_t i = 0; i < from->entries.size() && !tree.failure; ++i)
          add(*from->entries[i].value);
    }
  }

  Tree &tree;
  const Node *null;
  llvm::StringMap<const Node *> anchors;
  size_t repeated = 0;
  /// The likely cause of any mistake, which the parser seldom names.
  bool hasTabs = tree.text.contains("\n\t");
};
} // namespace

void Tree::readYAML() { root = YamlReader(*this).buildRoot(); }
