// Tells config files apart by their content.

#include "fp8/Recipe/Config.h"
#include "Sources.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

namespace {
using Reader = Expected<Options> (*)(const Node &);

struct Marker {
  StringLiteral keys;
  Reader reader;
};
} // namespace

/// The keys that turn FP8 on, or choose how. They decide before all others.
static constexpr Marker fp8Markers[] = {
    {"mixed_precision|fp8_config", readAccelerate},
    {"msamp", readDeepSpeed},
    {"recipe", readRecipeFile},
};

/// Keys that show whose file it is when it does not turn FP8 on.
static constexpr Marker toolMarkers[] = {
    {"compute_environment|distributed_type|num_processes|num_machines|"
     "deepspeed_config|fsdp_config",
     readAccelerate},
    {"zero_optimization|train_batch_size|train_micro_batch_size_per_gpu|"
     "gradient_accumulation_steps|gradient_clipping|steps_per_print|bf16|fp16|"
     "optimizer",
     readDeepSpeed},
};

/// Gaudi's keys that are our options too.
static constexpr StringLiteral sharedKeys =
    "margin|interval|amax_history_len|amax_compute_algo|reduce_amax";

static Error fitsNoSource(StringRef problem = "this is no known kind of file") {
  return errorAt(1,
                 "{0}; config= takes an fp8-opt recipe file, accelerate YAML, "
                 "Gaudi keyword JSON, DeepSpeed JSON, or a Megatron or "
                 "MindSpeed launch script or flag list",
                 problem);
}

/// A file of ours never has `fp8_format`, and one of Gaudi's has nothing but
/// that and the shared keys.
static Reader findReader(const Node &root,
                         function_ref<bool(StringRef, StringRef)> matches) {
  auto has = [&](StringRef names) {
    return llvm::any_of(root.entries, [&](const Entry &entry) {
      return llvm::any_of(llvm::split(names, '|'), [&](StringRef name) {
        return matches(entry.key, name);
      });
    });
  };
  for (ArrayRef<Marker> markers : {ArrayRef(fp8Markers), ArrayRef(toolMarkers)})
    for (const Marker &marker : markers)
      if (has(marker.keys))
        return marker.reader;
  // Files of all kinds have a version, but seldom a plain number.
  const Entry *version = root.find("version");
  unsigned number;
  if (version && !StringRef(version->value->text).getAsInteger(10, number))
    return readRecipeFile;
  if (has("fp8_format"))
    return readGaudi;
  for (const OptionInfo &option : getOptionTable())
    if (!isOneOf(option.name, sharedKeys) && has(option.name))
      return readRecipeFile;
  if (has(sharedKeys))
    return version ? readRecipeFile : readGaudi;
  return nullptr;
}

/// Whether the file has a key, or a value, that only `reader`'s files have.
static bool isUnmistakable(const Node &root, Reader reader) {
  return llvm::any_of(root.entries, [&](const Entry &entry) {
    if (reader == readAccelerate)
      return isOneOf(entry.key, "compute_environment|distributed_type|"
                                "num_processes|num_machines") ||
             (isOneOf(entry.key, "mixed_precision") &&
              isOneOf(entry.value->text, "fp8"));
    if (reader == readDeepSpeed)
      return isOneOf(entry.key, "msamp|zero_optimization|steps_per_print|"
                                "train_micro_batch_size_per_gpu");
    return isOneOf(entry.key, "gemms") ||
           (isOneOf(entry.key, "recipe") &&
            isOneOf(entry.value->text, cantFail(findOption("recipe")).values));
  });
}

static bool isUsualKey(const Entry &entry, Reader reader) {
  auto isNear = [&](StringRef names) {
    return llvm::any_of(llvm::split(names, '|'), [&](StringRef name) {
      return isSlipFor(entry.key, name);
    });
  };
  if (reader == readAccelerate)
    return isNear("mixed_precision|fp8_config|deepspeed_config|fsdp_config|"
                  "debug|downcast_bf16|gpu_ids|machine_rank|use_cpu");
  if (reader == readGaudi)
    return isNear(sharedKeys) || isNear("fp8_format|backend");
  // Trainers have some of the sections' names too, but for plain values.
  if (reader == readDeepSpeed)
    return isNear("msamp|train_batch_size|gradient_accumulation_steps|"
                  "gradient_clipping|prescale_gradients|wall_clock_breakdown|"
                  "zero_allow_untested_optimizer|communication_data_type") ||
           (entry.value->kind == Node::Mapping &&
            isNear("bf16|fp16|amp|optimizer|scheduler|data_types|tensorboard|"
                   "wandb|activation_checkpointing|flops_profiler"));
  return isNear("version") ||
         llvm::any_of(getOptionTable(), [&](const OptionInfo &option) {
           return isNear(option.name);
         });
}

/// One key that `reader` knows does not make a file its own, if more of the
/// keys are strange to it.
static Error refuseOtherTool(const Node &root, Reader reader) {
  if (isUnmistakable(root, reader))
    return Error::success();
  // These say little, since any tool may have them.
  constexpr StringLiteral everydayKeys =
      "include|exclude|strict|target|report|enabled|config|weights|parameters";
  bool isFlat = llvm::all_of(root.entries, [](const Entry &entry) {
    return entry.value->entries.empty();
  });
  size_t numUsual = 0;
  SmallVector<const Entry *> strange;
  for (const Entry &entry : root.entries) {
    if (isRemark(entry.key))
      continue;
    if (!isUsualKey(entry, reader))
      strange.push_back(&entry);
    else if (isOneOf(entry.key, "version"))
      numUsual += isFlat;
    else
      numUsual += !isOneOf(entry.key, everydayKeys);
  }
  if (strange.size() <= numUsual)
    return Error::success();
  return fitsNoSource("with the key '" + strange.front()->key +
                      "', this seems to be another tool's file");
}

/// Gaudi's defaults differ from ours, so a file with shared keys alone is
/// Gaudi's only if it is written as theirs are: JSON, with underscores.
static Error refuseAmbiguous(const Node &root, Tree::Syntax syntax) {
  bool hasDash = false;
  for (const Entry &entry : root.entries) {
    if (isRemark(entry.key))
      continue;
    if (!isOneOf(entry.key, sharedKeys))
      return Error::success();
    hasDash |= StringRef(entry.key).contains('-');
  }
  if (syntax == Tree::Syntax::JSON && !hasDash)
    return Error::success();
  return errorAt(root.entries.front().line,
                 "these keys could be fp8-opt's or Gaudi's, whose defaults "
                 "differ; add 'recipe: delayed' for ours, or 'fp8_format' for "
                 "Gaudi's");
}

static Expected<Options> readScript(Expected<Script> script) {
  if (!script)
    return script.takeError();
  if (isMegatron(*script))
    return readMegatron(*script);
  if (script->endLine)
    return errorAt(script->endLine,
                   "the script ends here, before any launch with Megatron's "
                   "flags");
  return fitsNoSource();
}

static Expected<Options> readTree(const Node &root, Tree::Syntax syntax) {
  if (root.kind != Node::Scalar && root.entries.empty())
    return fitsNoSource("the file sets nothing");
  if (root.kind == Node::List)
    return readScript(Script::fromList(root));
  // A slip picks the reader too, which then names the key that was meant.
  Reader reader = findReader(root, isOneOf);
  if (!reader)
    reader = findReader(root, isSlipFor);
  if (!reader)
    return fitsNoSource();
  if (Error error = refuseOtherTool(root, reader))
    return error;
  if (Error error = refuseAmbiguous(root, syntax))
    return error;
  return reader(root);
}

static Expected<Options> readAnySource(StringRef text) {
  if (Error error = refuseStrayCharacters(text))
    return error;
  if (std::optional<Tree::Syntax> syntax = Tree::detectSyntax(text)) {
    Tree tree(text);
    if (Error error = tree.read(*syntax))
      return error;
    return readTree(*tree.root, *syntax);
  }
  if (llvm::all_of(llvm::split(text, '\n'), [](StringRef line) {
        return line.trim().empty() || line.trim().starts_with('#');
      }))
    return fitsNoSource("the file sets nothing");
  // Without this, prose would be refused for its shell syntax.
  if (!text.contains("--") && !text.contains_insensitive("fp8-"))
    return fitsNoSource();
  return readScript(Script::parse(text, isLaunch));
}

Expected<Options> fp8::readConfig(StringRef path) {
  Expected<std::string> text = readText(path);
  if (!text)
    return text.takeError();
  Expected<Options> options = readAnySource(*text);
  if (!options)
    return makeError("{0}:{1}", path, toString(options.takeError()));
  return options;
}
