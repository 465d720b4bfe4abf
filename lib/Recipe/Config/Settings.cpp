#include "Settings.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

bool config::isOneOf(StringRef key, StringRef names) {
  std::string normal = normalizeKey(key);
  return llvm::any_of(llvm::split(names, '|'), [&](StringRef name) {
    return normalizeKey(name) == normal;
  });
}

static std::string keepLettersAndDigits(StringRef key) {
  std::string kept = key.lower();
  llvm::erase_if(kept, [](char c) { return !llvm::isAlnum(c); });
  return kept;
}

/// Stricter than findNearest, since `key` may well be unrelated: `fsdp_config`
/// and `tpu_config` are no slips for `fp8_config`.
bool config::isSlipFor(StringRef key, StringRef name) {
  std::string typed = keepLettersAndDigits(key),
              meant = keepLettersAndDigits(name);
  unsigned distance =
      StringRef(typed).edit_distance(meant, /*AllowReplacements=*/true, 2);
  if (distance != 2)
    return distance < 2;
  return meant.size() >= 12 || std::is_permutation(typed.begin(), typed.end(),
                                                   meant.begin(), meant.end());
}

bool config::mentionsFP8(StringRef key) {
  std::string words = "_" + normalizeKey(key);
  return llvm::any_of(
      ArrayRef<StringRef>{"fp8", "hif8", "float8", "_amax", "msamp"},
      [&](StringRef word) { return StringRef(words).contains(word); });
}

bool config::isRemark(StringRef key) {
  return key.starts_with("//") || key.starts_with("#") || key == "$schema" ||
         key.ltrim("_$").starts_with_insensitive("comment");
}

bool config::isDelayedOnly(StringRef option) {
  return isOneOf(option, "margin|interval|amax-history-len|amax-compute-algo|"
                         "reduce-amax|amax-axes");
}

Error config::refuseStrayKeys(const Node &root, StringRef section,
                              StringRef rootKeys, ArrayRef<Key> sectionKeys) {
  for (const Entry &entry : root.entries) {
    if (isOneOf(entry.key, rootKeys))
      continue;
    if (llvm::any_of(sectionKeys, [&](const Key &key) {
          return isOneOf(entry.key, key.names);
        }))
      return errorAt(entry.line, "'{0}' belongs inside '{1}'", entry.key,
                     section);
    if (isOneOf(entry.key, "recipe|margin"))
      return errorAt(entry.line,
                     "'{0}' has no effect in this kind of file, whose FP8 "
                     "settings are in '{1}'",
                     entry.key, section);
    if (const Entry *inner = entry.value->find(section))
      return errorAt(inner->line, "'{0}' belongs at the top, not inside '{1}'",
                     inner->key, entry.key);
  }
  return Error::success();
}

Expected<std::string> config::convertSwitch(const Node &value) {
  Options options;
  if (llvm::errorToBool(options.set("enabled", value.text)))
    return makeError("takes true or false, but got {0}", value.describe());
  return options.getText("enabled").str();
}

static Expected<std::string> getOptionText(const OptionInfo &option,
                                           const Node &value) {
  if (value.kind == Node::Scalar)
    return value.text;
  if (option.kind != OptionKind::List && option.kind != OptionKind::Choices)
    return makeError("takes a single value, but got {0}", value.describe());
  if (value.kind != Node::List)
    return makeError("takes a list, but got {0}", value.describe());
  SmallVector<StringRef> items;
  for (const Entry &item : value.entries) {
    if (item.value->kind != Node::Scalar)
      return makeError("takes a list of plain values, but one item is {0}",
                       item.value->describe());
    items.push_back(item.value->text);
  }
  return llvm::join(items, ",");
}

Expected<std::string> config::convertOption(StringRef name, const Node &value) {
  const OptionInfo &option = cantFail(findOption(name));
  if (option.kind == OptionKind::Switch)
    return convertSwitch(value);
  Expected<std::string> text = getOptionText(option, value);
  if (!text)
    return text;
  Options options;
  if (Error error = options.set(option.name, *text)) {
    // The caller names the key as the file spells it.
    std::string message = toString(std::move(error));
    StringRef rest = message;
    rest.consume_front(("option '" + option.name + "' ").str());
    return makeError("{0}", rest);
  }
  return options.getText(option.name).str();
}

static Expected<std::string> convert(const Key &key, const Node &value) {
  if (key.convert)
    return key.convert(value);
  if (key.choices.empty())
    return convertOption(key.option, value);
  auto choices = llvm::split(key.choices, '|');
  for (StringRef choice : choices)
    if (isOneOf(value.text, choice))
      return choice.str();
  return makeError("takes one of {0}, but got {1}", llvm::join(choices, ", "),
                   value.describe());
}

static StringRef getName(const Key &key) { return key.names.split('|').first; }

Expected<const Key *> Settings::findKey(StringRef name, unsigned line) const {
  SmallVector<StringRef> names;
  for (const Key &key : keys) {
    if (isOneOf(name, key.names))
      return &key;
    key.names.split(names, '|');
  }
  if (isRemark(name))
    return nullptr;
  for (const Unsupported &key : unsupported)
    if (isOneOf(name, key.names))
      return errorAt(line, "'{0}' is not supported; {1}", name, key.advice);

  const auto *slip = llvm::find_if(
      names, [&](StringRef meant) { return isSlipFor(name, meant); });
  if (slip == names.end() && others != Others::Refuse &&
      !(others == Others::RefuseFP8 && mentionsFP8(name)))
    return nullptr;
  if (name.contains(':'))
    return errorAt(line, "unknown key '{0}'; put a space after the colon",
                   name);
  StringRef noun = name.starts_with("-") ? "flag" : "key";
  StringRef nearest = slip != names.end() ? *slip : findNearest(name, names);
  if (!nearest.empty())
    return errorAt(line, "unknown {0} '{1}'; did you mean '{2}'?", noun, name,
                   nearest);
  return errorAt(line, "unknown {0} '{1}'; the FP8 {0}s here are {2}", noun,
                 name, llvm::join(llvm::map_range(keys, getName), ", "));
}

Error Settings::collect(const Node &mapping) {
  for (const Entry &entry : mapping.entries) {
    Expected<const Key *> key = findKey(entry.key, entry.line);
    if (!key)
      return key.takeError();
    if (*key && entry.value->kind != Node::Null)
      given.push_back({*key, entry});
  }
  return Error::success();
}

Error Settings::collect(const Entry *section) {
  if (!section || section->value->kind == Node::Null)
    return Error::success();
  if (section->value->kind != Node::Mapping)
    return errorAt(section->line, "'{0}' takes a mapping, but got {1}",
                   section->key, section->value->describe());
  return collect(*section->value);
}

void Settings::erase(const Key &key) {
  llvm::erase_if(given, [&](const Given &old) { return old.key == &key; });
}

void Settings::replace(const Key &key, const Entry &entry) {
  erase(key);
  given.push_back({&key, entry});
}

Error Settings::check(StringRef name) {
  DenseMap<const Key *, const Given *> earliest;
  for (Given &setting : given) {
    const auto &[key, entry, value] = setting;
    if (!name.empty() && key != &getKey(name))
      continue;
    // A key that nothing checks holds a section, which has its own table.
    bool isSection =
        !key->convert && key->option.empty() && key->choices.empty();
    if (!isSection) {
      Expected<std::string> text = convert(*key, *entry.value);
      if (!text)
        return errorAt(entry.line, "'{0}' {1}", entry.key,
                       toString(text.takeError()));
      setting.value = *text;
    }
    const Given *first = earliest.try_emplace(key, &setting).first->second;
    if (first != &setting && (isSection || first->value != value))
      return errorAt(entry.line,
                     "'{0}' conflicts with '{1}' on line {2}; keep one",
                     entry.key, first->entry.key, first->entry.line);
  }
  return Error::success();
}

const Key &Settings::getKey(StringRef name) const {
  const Key *key =
      llvm::find_if(keys, [&](const Key &key) { return getName(key) == name; });
  assert(key != keys.end() && "no such key");
  return *key;
}

const Settings::Given *Settings::findGiven(StringRef name) const {
  const Key *key = &getKey(name);
  auto found = llvm::find_if(
      given, [&](const Given &setting) { return setting.key == key; });
  return found == given.end() ? nullptr : &*found;
}

const Entry *Settings::getEntry(StringRef name) const {
  const Given *setting = findGiven(name);
  return setting ? &setting->entry : nullptr;
}

StringRef Settings::get(StringRef name) const {
  const Given *setting = findGiven(name);
  assert((!setting || setting->value) && "the value is not checked yet");
  if (setting)
    return *setting->value;
  return getKey(name).fallback;
}

Error Settings::requireDefault(StringRef name, const Twine &reason) const {
  if (get(name) == getKey(name).fallback)
    return Error::success();
  const Entry *entry = getEntry(name);
  return errorAt(entry->line, "'{0}' {1}", entry->key, reason.str());
}

Expected<Options> Settings::getOptions(StringRef recipe) const {
  Options options;
  cantFail(options.set("recipe", recipe));
  for (const Key &key : keys) {
    StringRef name = getName(key);
    if (recipe != "delayed" && isDelayedOnly(key.option)) {
      if (Error error = requireDefault(
              name, "is for delayed scaling alone, but the recipe is " +
                        recipe + "; remove it"))
        return error;
    } else if (!key.option.empty() && !get(name).empty()) {
      cantFail(options.set(key.option, get(name)));
    }
  }
  return options;
}
