// What a file sets, checked against the table of keys of its source.

#ifndef FP8_RECIPE_CONFIG_SETTINGS_H
#define FP8_RECIPE_CONFIG_SETTINGS_H

#include "Tree.h"
#include "fp8/Support/Options.h"

namespace mlir::fp8::config {

/// Gives a value's canonical text. An error reads on from the key's name:
/// "takes ..., but got ...".
using Converter = Expected<std::string> (*)(const Node &value);

/// `on` or `off`.
Expected<std::string> convertSwitch(const Node &value);
/// Checks `value` as our option `option` does.
Expected<std::string> convertOption(StringRef option, const Node &value);

struct Key {
  /// The name and then its aliases, separated by `|`.
  StringLiteral names;
  /// The source's default, as canonical text.
  StringLiteral fallback = "";
  /// Our option with the same meaning, if there is one.
  StringLiteral option = "";
  /// The source's values, separated by `|`, where they differ from ours.
  StringLiteral choices = "";
  Converter convert = nullptr;
};

/// A real key of the source that has no counterpart here.
struct Unsupported {
  StringLiteral names;
  StringLiteral advice;
};

/// Whether `key` is one of `names`, which are separated by `|`.
bool isOneOf(StringRef key, StringRef names);
/// Whether `key` is so near to `name` that it cannot mean anything else.
bool isSlipFor(StringRef key, StringRef name);
/// Whether `key` has a word such as `fp8` or `amax` in it.
bool mentionsFP8(StringRef key);
/// Whether `key` is a remark, as JSON files carry for want of comments.
bool isRemark(StringRef key);
bool isDelayedOnly(StringRef option);

/// Refuses FP8 keys that are not inside `section`, where they would have no
/// effect. `rootKeys` are the ones that belong at the top.
Error refuseStrayKeys(const Node &root, StringRef section, StringRef rootKeys,
                      ArrayRef<Key> sectionKeys);

class Settings {
public:
  /// What to do with a key that is not in the table.
  enum class Others { Refuse, RefuseFP8, RefuseSlips };

  Settings(ArrayRef<Key> keys, Others others,
           ArrayRef<Unsupported> unsupported = {})
      : keys(keys), others(others), unsupported(unsupported) {}

  /// Null for an unrelated key.
  Expected<const Key *> findKey(StringRef name, unsigned line) const;
  /// Takes the keys of a mapping, but does not yet look at their values.
  Error collect(const Node &mapping);
  /// The same for a section, which may be absent or null.
  Error collect(const Entry *section);
  /// Sets `key`, replacing what was given before.
  void replace(const Key &key, const Entry &entry);
  void erase(const Key &key);
  /// Checks the value of `name`, or all values. Getters need this done first.
  Error check(StringRef name = "");
  /// Collects a mapping or a section, and checks all of it.
  template <typename Source>
  Error read(const Source &source) {
    if (Error error = collect(source))
      return error;
    return check();
  }

  /// Where the file sets `name`; null if it does not.
  const Entry *getEntry(StringRef name) const;
  /// The canonical value, or else the source's default.
  StringRef get(StringRef name) const;
  bool isOn(StringRef name) const { return get(name) == "on"; }

  /// Refuses `name` with "'key' <reason>" if the file sets it to anything but
  /// its default.
  Error requireDefault(StringRef name, const Twine &reason) const;
  /// `recipe`, and every key that is one of our options and applies to it.
  Expected<Options> getOptions(StringRef recipe) const;

private:
  struct Given {
    const Key *key;
    Entry entry;
    std::optional<std::string> value = std::nullopt;
  };
  const Given *findGiven(StringRef name) const;
  const Key &getKey(StringRef name) const;

  ArrayRef<Key> keys;
  Others others;
  ArrayRef<Unsupported> unsupported;
  std::vector<Given> given;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SETTINGS_H
