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

  explicit Tree(StringRef text) : text(text), lines(text) {}
  /// Sets `root`.
  Error read(Syntax syntax);

  /// A null node for a reader to fill in. It fails past the limits.
  Node &add(unsigned line, unsigned depth);
  /// The first failure counts.
  void fail(unsigned line, const Twine &message);
  unsigned getLine(size_t offset) const { return lines.getLine(offset); }

  const StringRef text;
  const Node *root = nullptr;
  std::optional<std::pair<unsigned, std::string>> failure;

private:
  /// Returns the offset of a mistake in the syntax, if there is one.
  std::optional<size_t> readJSON();
  void readYAML();

  LineIndex lines;
  /// An alias shares its anchor's node, so no document grows when it is read.
  std::deque<Node> nodes;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_TREE_H
