// JSON to a tree. Unlike the JSON libraries that the rest of fp8-opt uses,
// RapidJSON tells where each value is, and takes comments and trailing commas.

#include "Tree.h"

// RapidJSON 1.1 adds to a null pointer to learn that its empty stack must grow.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), \
                             apply_to = function)
#endif
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

using namespace mlir;
using namespace mlir::fp8::config;

namespace {
/// The names of its methods are RapidJSON's. Numbers arrive as strings.
// NOLINTBEGIN(readability-identifier-naming)
struct Handler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
  Handler(StringRef text, Tree &tree)
      : stream(text.data(), text.size()), tree(tree) {}

  bool Null() { return add({}); }
  bool Bool(bool value) {
    return add({Node::Scalar, value ? "true" : "false"});
  }
  bool String(const char *text, size_t size, bool) {
    return add({Node::Scalar, {text, size}});
  }
  bool Key(const char *text, size_t size, bool) {
    key = {{text, size}, tree.getLine(stream.Tell() - 1), nullptr};
    return true;
  }
  bool StartObject() { return add({Node::Mapping}); }
  bool StartArray() { return add({Node::List}); }
  bool EndObject(size_t) { return open.pop_back_val(); }
  bool EndArray(size_t) { return open.pop_back_val(); }

  bool add(Node value) {
    unsigned line = tree.getLine(stream.Tell() - 1);
    Node &node = tree.add(line, open.size()) = std::move(value);
    if (open.empty())
      tree.root = &node;
    else if (open.back()->kind == Node::List)
      open.back()->entries.push_back({"", line, &node});
    else
      open.back()->entries.push_back({key.key, key.line, &node});
    if (node.kind == Node::Mapping || node.kind == Node::List)
      open.push_back(&node);
    return !tree.failure;
  }

  rapidjson::MemoryStream stream;
  Tree &tree;
  SmallVector<Node *> open;
  Entry key = {};
};
// NOLINTEND(readability-identifier-naming)
} // namespace

std::optional<size_t> Tree::readJSON() {
  constexpr unsigned flags = rapidjson::kParseCommentsFlag |
                             rapidjson::kParseTrailingCommasFlag |
                             rapidjson::kParseNumbersAsStringsFlag;
  Handler handler(text, *this);
  auto result = rapidjson::Reader().Parse<flags>(handler.stream, handler);
  if (!result.IsError() || failure)
    return std::nullopt;
  StringRef cause = rapidjson::GetParseError_En(result.Code());
  fail(getLine(result.Offset()),
       "this is not valid JSON: " + cause.rtrim('.').lower());
  return result.Offset();
}
