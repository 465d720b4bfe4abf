// A YAML or JSON document as a tree that knows its lines.

#ifndef FP8_RECIPE_CONFIG_TREE_H
#define FP8_RECIPE_CONFIG_TREE_H

#include "Text.h"
#include <deque>

namespace mlir::fp8::config {

struct Node;

struct Entry {
  std::string key;
  unsigned line;
  const Node *value;
};

/// Scalars stay text, so that a quoted number or boolean equals a bare one.
struct Node {
  enum Kind { Null, Scalar, List, Mapping };
  Kind kind = Null;
  std::string text = {};
  /// The entries of a mapping, or the items of a list, which have no key.
  std::vector<Entry> entries = {};

  /// The last entry whose key is `name`, by normalizeKey; null if none is.
  const Entry *find(StringRef name) const;
  /// The value as an error message shows it.
  std::string describe() const;
};

/// Keys match in any letter case, and with `-` or `_`.
std::string normalizeKey(StringRef key);

class Tree {
public:
  enum class Syntax { YAML, JSON };
  /// Empty for text that opens as neither, such as a shell script.
  static std::optional<Syntax> detectSyntax(StringRef text);
  static Expected<Tree> parse(StringRef text, Syntax syntax);

  const Node &getRoot() const { return *root; }

private:
  class Builder;
  /// An alias shares its anchor's node, so no document grows when it is read.
  std::unique_ptr<std::deque<Node>> nodes =
      std::make_unique<std::deque<Node>>(1);
  const Node *root = &nodes->front();
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_TREE_H
