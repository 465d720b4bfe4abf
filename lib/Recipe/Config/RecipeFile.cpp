// Our own recipe file: a mapping from option names to values.

#include "Sources.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

static constexpr int64_t latestVersion = 1;

static Expected<std::string> convertVersion(const Node &value) {
  StringRef text = value.text;
  text.consume_back(".0");
  int64_t version;
  if (text.getAsInteger(10, version) || version < 1)
    return makeError("takes {0}, but got {1}", latestVersion, value.describe());
  if (version > latestVersion)
    return makeError("is {0}, but this release reads recipe files up to "
                     "version {1}; use a newer fp8-opt",
                     version, latestVersion);
  return text.str();
}

static Expected<Options> readLayer(const Entry &layer) {
  if (layer.value->kind != Node::Mapping)
    return makeError("it takes options, such as {{recipe: rowwise} or "
                     "{{enabled: off}, but got {0}",
                     layer.value->describe());
  Options options;
  for (const Entry &entry : layer.value->entries) {
    Expected<const OptionInfo &> option = findOption(normalizeKey(entry.key));
    if (!option)
      return option.takeError();
    if (option->group != OptionGroup::Recipe)
      return makeError("'{0}' concerns the whole module", entry.key);
    if (options.has(option->name))
      return makeError("'{0}' is given twice", entry.key);
    if (entry.value->kind == Node::Null)
      continue;
    Expected<std::string> text = convertOption(option->name, *entry.value);
    if (!text)
      return makeError("'{0}' {1}", entry.key, toString(text.takeError()));
    cantFail(options.set(option->name, *text));
  }
  return options;
}

/// A mapping from patterns to options, or a list of those, as the report has.
static Expected<std::string> convertLayers(const Node &value) {
  SmallVector<const Node *> mappings{&value};
  if (value.kind == Node::List)
    mappings = llvm::map_to_vector(value.entries,
                                   [](auto &item) { return item.value; });
  std::string text;
  for (const Node *mapping : mappings) {
    if (mapping->kind != Node::Mapping)
      return makeError("takes a mapping from patterns to options, but got {0}",
                       mapping->describe());
    for (const Entry &layer : mapping->entries) {
      Expected<Options> options =
          layer.key.empty() ? makeError("it is no pattern") : readLayer(layer);
      if (!options)
        return makeError("is wrong for '{0}' on line {1}: {2}", layer.key,
                         layer.line, toString(options.takeError()));
      text += Options::Layer{layer.key, *options}.str() + " ";
    }
  }
  return text;
}

static constexpr Key versionKey = {"version", "1", "", "", convertVersion};

static constexpr Unsupported unsupported[] = {
    {"config", "a recipe file cannot name another, so copy its options here"},
    {"gemms", "this is a whole report, so save its 'recipe' object alone"},
    {"fp8_format", "it is Gaudi's key, and a recipe file calls it 'format'"},
};

static std::vector<Key> getKeys() {
  // Only these defaults matter here: any recipe tolerates them.
  static constexpr Key delayedKeys[] = {
      {"margin", "0"},
      {"interval", "1"},
      {"amax-history-len", "1024"},
      {"amax-compute-algo", "max"},
      {"reduce-amax", "on"},
  };
  std::vector<Key> keys = {versionKey};
  for (const OptionInfo &option : getOptionTable()) {
    if (option.name == "config")
      continue;
    const Key *delayed = llvm::find_if(
        delayedKeys, [&](const Key &key) { return key.names == option.name; });
    keys.push_back(
        {option.name, delayed != std::end(delayedKeys) ? delayed->fallback : "",
         option.name, "",
         option.kind == OptionKind::Layers ? convertLayers : nullptr});
  }
  return keys;
}

/// An empty list of globs or axes sets nothing, as null does.
static Node dropEmptyLists(Node root) {
  llvm::erase_if(root.entries, [](const Entry &entry) {
    return entry.value->kind == Node::List && entry.value->entries.empty() &&
           llvm::any_of(getOptionTable(), [&](const OptionInfo &option) {
             return option.kind == OptionKind::List &&
                    isOneOf(entry.key, option.name);
           });
  });
  return root;
}

Expected<Options> config::readRecipeFile(const Node &root) {
  // The version comes first: a newer file may have keys that we do not know.
  Settings version(versionKey, Settings::Others::RefuseSlips);
  if (Error error = version.read(root))
    return error;

  std::vector<Key> keys = getKeys();
  Settings settings(keys, Settings::Others::Refuse, unsupported);
  if (Error error = settings.read(dropEmptyLists(root)))
    return error;
  StringRef recipe = settings.get("recipe");
  Expected<Options> options =
      settings.getOptions(recipe.empty() ? "current" : recipe);
  if (!options)
    return options;
  for (const Key &key : keys)
    if (!key.option.empty() && !settings.getEntry(key.names))
      options->erase(key.option);
  // MS-AMP has a scaling of its own, which naming a recipe would replace.
  if (recipe.empty() && !options->has("msamp-level"))
    cantFail(options->set("recipe", "current"));
  return options;
}
