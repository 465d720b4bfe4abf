// The one list of options, and checked values for them. The pipeline, each
// pass, #fp8.recipe and recipe files all read their options through it.

#ifndef FP8_SUPPORT_OPTIONS_H
#define FP8_SUPPORT_OPTIONS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include <map>

namespace mlir::fp8 {

enum class OptionKind {
  Switch,
  Integer,
  Number,
  Choice,
  Choices,
  List,
  Text,
  Layers
};

enum class OptionGroup {
  /// The numerics of a scope. Only these may be in a #fp8.recipe.
  Recipe,
  /// Which products of the module are converted, and how it is called.
  Module,
  /// What the module is lowered to.
  Target,
  /// What is written beside the module.
  Output,
};

struct OptionInfo {
  StringLiteral name;
  OptionGroup group;
  OptionKind kind;
  /// `a|b|c` for choices, `min|max` for an integer.
  StringRef values;
  StringLiteral help;
};

ArrayRef<OptionInfo> getOptionTable();
/// Finds `name`, spelt with `-` or `_`. The error suggests the nearest name.
llvm::Expected<const OptionInfo &> findOption(StringRef name);

/// The options that one level (a file, the pipeline, an attribute) sets.
class Options {
public:
  /// Reads `name=value name=value`. A value may be in quotes or braces, and a
  /// switch alone means on.
  static llvm::Expected<Options> parse(StringRef text);
  /// The text that parse reads back.
  std::string str() const;

  /// Checks `value` and stores it in its canonical spelling. A list is
  /// separated by commas, and `none` is the empty list of choices.
  llvm::Error set(StringRef name, StringRef value);
  void erase(StringRef name) { values.erase(name.str()); }

  bool has(StringRef name) const { return values.count(name); }
  bool empty() const { return values.empty(); }
  StringRef getText(StringRef name, StringRef fallback = "") const;
  bool getSwitch(StringRef name, bool fallback = false) const;
  int64_t getInteger(StringRef name, int64_t fallback) const;
  float getNumber(StringRef name, float fallback) const;
  SmallVector<StringRef> getList(StringRef name, StringRef fallback = "") const;

  /// An entry of the option `layers`, whose text is `pattern={options} ...`.
  struct Layer;
  SmallVector<Layer, 0> getLayers() const;

  Options only(ArrayRef<OptionGroup> groups) const;
  /// These options with `inner` on top. An `inner` that names a recipe starts
  /// from that recipe's defaults, so it drops the recipe options set here.
  Options overriddenBy(const Options &inner) const;

  auto begin() const { return values.begin(); }
  auto end() const { return values.end(); }

private:
  std::map<std::string, std::string, std::less<>> values;
};

struct Options::Layer {
  std::string pattern;
  /// All of the group Recipe.
  Options options;

  std::string str() const;
};

} // namespace mlir::fp8

#endif // FP8_SUPPORT_OPTIONS_H
