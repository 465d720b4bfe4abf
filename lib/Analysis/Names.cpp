#include "Names.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;

/// Takes one `.field`, `['key']` or `[3]` off the front of `text`.
static StringRef consumeKey(StringRef &text) {
  if (!text.consume_front("[")) {
    text.consume_front(".");
    StringRef key =
        text.take_until([](char c) { return c == '.' || c == '['; });
    text = text.drop_front(key.size());
    return key;
  }
  std::string close = "]";
  if (text.starts_with("'") || text.starts_with("\"")) {
    close.insert(0, 1, text.front());
    text = text.drop_front();
  }
  auto [key, rest] = text.split(close);
  text = rest;
  if (key.consume_front("<flat index "))
    key.consume_back(">");
  return key;
}

ArgumentName::ArgumentName(Location loc) {
  auto named = dyn_cast<NameLoc>(loc);
  // An exporter may give an argument the location of the first op that uses it.
  if (!named || named.getName().strref().starts_with("fp8."))
    return;
  std::string name = named.getName().str();
  if (!llvm::json::isUTF8(name))
    name = llvm::json::fixUTF8(name);
  StringRef text = name;
  // Flax wraps each array in a variable.
  if (!text.consume_back(".raw_value"))
    text.consume_back(".value");
  top = consumeKey(text);
  SmallVector<StringRef> keys;
  while (!text.empty())
    keys.push_back(consumeKey(text));
  path = llvm::join(keys, "/");
}

ArgumentName::Hint ArgumentName::getHint() const {
  std::string lower = StringRef(top + "/" + path).lower();
  SmallVector<StringRef> keys, words;
  llvm::SplitString(lower, keys, "/");
  llvm::SplitString(lower, words, "/_.0123456789");
  auto hasAny = [](ArrayRef<StringRef> found,
                   std::initializer_list<StringRef> list) {
    return llvm::any_of(
        found, [&](StringRef word) { return llvm::is_contained(list, word); });
  };
  if (hasAny(keys, {"opt_state", "optimizer_state", "past_key_values"}) ||
      hasAny(words, {"cache", "caches", "cached", "kvcache"}))
    return Hint::State;

  SmallVector<StringRef> topWords;
  llvm::SplitString(StringRef(lower).take_front(top.size()), topWords,
                    "_0123456789");
  bool isWeight = hasAny(words, {"param", "params", "parameters", "weight",
                                 "weights", "kernel", "w", "wq", "wk", "wv",
                                 "wo", "model", "variables", "theta"});
  bool isData = hasAny(
      topWords, {"x",     "xs",     "y",      "ys",       "batch",  "batches",
                 "data",  "input",  "inputs", "image",    "images", "features",
                 "label", "labels", "target", "targets",  "mask",   "obs",
                 "g",     "dy",     "ct",     "cotangent"});
  return isWeight ? Hint::Weight : isData ? Hint::Data : Hint::None;
}

/// JAX's name stack of an op, outermost first. It starts again in each callee.
static void collectStack(Location loc, std::string &stack) {
  if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    collectStack(call.getCaller(), stack);
    collectStack(call.getCallee(), stack);
  } else if (auto fused = dyn_cast<FusedLoc>(loc)) {
    for (Location part : fused.getLocations())
      collectStack(part, stack);
  } else if (auto named = dyn_cast<NameLoc>(loc)) {
    // `dot_general:` wraps the stack, and the stack wraps a Python traceback.
    if (named.getName().strref().ends_with(":"))
      return collectStack(named.getChildLoc(), stack);
    stack += named.getName().str() + "/";
  }
}

static std::string getStack(Operation *op) {
  std::string stack;
  Operation *parent = op->getParentOp();
  if (parent && !parent->hasTrait<OpTrait::IsIsolatedFromAbove>())
    stack = getStack(parent);
  collectStack(op->getLoc(), stack);
  return stack;
}

Phase fp8::getPhase(Operation *product) {
  std::string stack = getStack(product);
  if (StringRef(stack).contains("rematted_computation") ||
      StringRef(stack).contains("fp8.recomputed/"))
    return Phase::Recomputed;
  if (StringRef(stack).contains("transpose(") ||
      StringRef(stack).contains("fp8.backward/"))
    return Phase::Backward;
  return StringRef(stack).contains("jit(") ||
                 StringRef(stack).contains("jvp(") ||
                 StringRef(stack).contains("fp8.forward/")
             ? Phase::Forward
             : Phase::Unknown;
}

bool fp8::isDifferentiated(Operation *op) {
  return StringRef(getStack(op)).contains("jvp(");
}

std::string fp8::getScopePath(Operation *product) {
  std::string stack;
  collectStack(product->getLoc(), stack);
  SmallVector<StringRef> scopes;
  llvm::SplitString(stack, scopes, "/");
  llvm::erase_if(scopes, [](StringRef scope) {
    return scope.find_first_of("()>") != StringRef::npos ||
           scope.starts_with("fp8.") ||
           llvm::is_contained(
               {"dot_general", "while", "body", "closed_call", "jit"}, scope);
  });
  std::string path = llvm::join(scopes, "/");
  return llvm::json::isUTF8(path) ? path : "";
}
