// The flags of Megatron-LM and MindSpeed, in a launch script or a plain list.

#include "Sources.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

static Expected<std::string> convertRecipe(const Node &value) {
  if (isOneOf(value.text, "delayed|tensorwise|mxfp8|mxfp8-32x32|blockwise"))
    return convertOption("recipe", value);
  bool isReal = isOneOf(value.text, "custom|groupwise|hif8_delayed");
  return makeError("takes one of delayed, tensorwise, mxfp8, mxfp8-32x32, "
                   "blockwise, but got {0}{1}",
                   value.describe(), isReal ? ", which is not supported" : "");
}

static Expected<std::string> convertLayers(const Node &value) {
  return convertOption("keep-first", value);
}

/// A flag that convertSwitch reads needs no value.
static constexpr Key flags[] = {
    {"--fp8-format", "", "format", "e4m3|hybrid|hif8"},
    {"--fp8-recipe", "delayed", "", "", convertRecipe},
    {"--fp8-margin", "0", "margin"},
    {"--fp8-interval", "1", "interval"},
    {"--fp8-amax-history-len", "1", "amax-history-len"},
    {"--fp8-amax-compute-algo", "most_recent", "amax-compute-algo"},
    {"--no-fp8-wgrad|--disable-fp8-wgrad", "off", "", "", convertSwitch},
    {"--first-last-layers-bf16", "off", "", "", convertSwitch},
    {"--num-layers-at-start-in-bf16", "1", "", "", convertLayers},
    {"--num-layers-at-end-in-bf16", "1", "", "", convertLayers},
    {"--fp8-param-gather", "off", "", "", convertSwitch},
    {"--fp8-reuse-quantized-weight", "off", "", "", convertSwitch},
    {"--fp8-dot-product-attention", "off", "", "", convertSwitch},
    {"--fp8-multi-head-attention", "off", "", "", convertSwitch},
    {"--tp-only-amax-red", "off", "", "", convertSwitch},
    {"--transformer-impl", "transformer_engine", "",
     "transformer_engine|local|inference_optimized"},
};

static constexpr Unsupported unsupported[] = {
    {"--fp8-hybrid|--fp8-e4m3", "use --fp8-format, which replaced it"},
    {"--fp8-quantizer-factory|--te-precision-config-file|--kitchen-config-file|"
     "--kitchen-recipe-number",
     "custom recipes are not read, so remove it and set --fp8-recipe"},
    {"--fp4-format|--fp4-recipe|--fp4-param-gather|--fp4-quantizer-factory",
     "fp8-opt has no FP4, so remove it"},
    {"--hif8-input-margin|--hif8-weight-margin|--hif8-grad-margin|"
     "--hif8-amax-collect-interval|--hif8-scale-update-interval|"
     "--hif8-amax-history-len|--no-hif8-step-recovery",
     "HiF8 has current scaling alone, so remove it"},
    {"--fp8-param|--keep-fp8-transpose-cache|--activation-func-fp8-input-store|"
     "--reuse-grad-buf-for-mxfp8-param-ag|--moe-router-padding-for-fp8|"
     "--no-use-gmm-fp8",
     "it has no counterpart in fp8-opt, so remove it"},
};

/// Nearly every launch has one of these, with FP8 or without.
static constexpr StringLiteral commonFlags =
    "--num-layers|--hidden-size|--num-attention-heads|--seq-length|"
    "--micro-batch-size|--global-batch-size|--tensor-model-parallel-size|"
    "--pipeline-model-parallel-size|--train-iters|--use-mcore-models|"
    "--transformer-impl|--bf16|--fp16|--mixed-precision|--lr|--data-path|"
    "--tokenizer-type|--use-distributed-optimizer|--sequence-parallel";

static StringRef getFlagName(const Word &word) {
  return StringRef(word.text).split('=').first;
}

/// Also with one dash, or with the long dash that word processors put in, so
/// that such a flag is refused and not overlooked.
static bool isFlag(const Word &word) {
  StringRef name = getFlagName(word);
  return name.starts_with("--") ||
         (mentionsFP8(name) &&
          (name.starts_with('-') || name.starts_with("\xE2\x80")));
}

/// Such as `$FP8_ARGS`, when it comes from outside the script.
static bool mayHideFP8Flags(const Word &word) {
  StringRef text = word.text;
  return !word.doubt.empty() && text.starts_with('$') && !text.contains('/') &&
         mentionsFP8(text) &&
         llvm::any_of(
             ArrayRef<StringRef>{"arg", "flag", "opt"},
             [&](StringRef s) { return text.contains_insensitive(s); });
}

static bool isFP8Word(const Word &word) {
  if (!isFlag(word) || isOneOf(getFlagName(word), commonFlags))
    return mayHideFP8Flags(word);
  Settings settings(flags, Settings::Others::RefuseFP8, unsupported);
  auto key = expectedToOptional(settings.findKey(getFlagName(word), word.line));
  return !key || *key;
}

bool config::isLaunch(const Command &command) {
  return llvm::any_of(command, [](const Word &word) {
    return isOneOf(getFlagName(word), commonFlags) || isFP8Word(word);
  });
}

bool config::isMegatron(const Script &script) {
  return isLaunch(script.unused) || llvm::any_of(script.commands, isLaunch);
}

static Error refuseUnknown(const Word &word, StringRef what) {
  bool hasAdvice = llvm::is_contained(word.doubt, ';');
  return errorAt(word.line, "cannot know {0}: {1}{2}", what, word.doubt,
                 hasAdvice ? "" : "; write it out in the script");
}

/// Takes the value of the flag that `words` starts with, and the flag too.
static Word takeValue(ArrayRef<Word> &words, const Key &key) {
  Word flag = words.consume_front();
  auto [name, attached] = StringRef(flag.text).split('=');
  if (!attached.empty())
    return {attached.str(), flag.line, flag.doubt};
  bool isSwitch = key.convert == convertSwitch;
  bool hasValue =
      !words.empty() && (isSwitch ? isOneOf(words.front().text, "true|false")
                                  : !isFlag(words.front()));
  Word value =
      hasValue ? words.consume_front() : Word{isSwitch ? "on" : "", flag.line};
  return flag.doubt.empty() ? value : Word{value.text, flag.line, flag.doubt};
}

/// Each flag's name, as it is written, and its value.
using Launch = std::map<const Key *, std::pair<StringRef, Word>>;

/// Whether Megatron takes no notice of `key`, given the flags of its launch.
static bool isIgnored(const Key &key, const Launch &launch) {
  auto find = [&](StringRef name) {
    auto found = llvm::find_if(
        launch, [&](const auto &flag) { return flag.first->names == name; });
    return found == launch.end() ? nullptr : &found->second.second;
  };
  if (key.convert == convertLayers)
    return !find("--first-last-layers-bf16");
  const Word *recipe = find("--fp8-recipe");
  return (isDelayedOnly(key.option) || key.names == "--tp-only-amax-red") &&
         recipe && !isOneOf(recipe->text, "delayed");
}

/// As in argparse, the last of a repeated flag wins.
static Error collectFlags(ArrayRef<Word> words, Settings &settings,
                          std::deque<Node> &values) {
  Launch last;
  while (!words.empty()) {
    const Word &word = words.front();
    if (mayHideFP8Flags(word))
      return refuseUnknown(word, "the flags in " + word.text);
    Expected<const Key *> key =
        isFlag(word) ? settings.findKey(getFlagName(word), word.line) : nullptr;
    if (!key)
      return key.takeError();
    if (*key)
      last[*key] = {getFlagName(word), takeValue(words, **key)};
    else
      words.consume_front();
  }
  for (const auto &[key, flag] : last) {
    const auto &[name, value] = flag;
    // The implementation can only cause a refusal; it changes no recipe.
    if (!value.doubt.empty() &&
        (key->names == "--transformer-impl" || isIgnored(*key, last)))
      continue;
    if (!value.doubt.empty())
      return refuseUnknown(value, ("'" + name + "'").str());
    if (value.text.empty())
      return errorAt(value.line, "'{0}' needs a value", name);
    values.push_back({Node::Scalar, value.text});
    settings.replace(*key, {name.str(), value.line, &values.back()});
  }
  // argparse checks a value even if nothing then reads it.
  if (Error error = settings.check())
    return error;
  for (const Key &key : flags)
    if (isIgnored(key, last))
      settings.erase(key);
  return Error::success();
}

/// Each rule refuses its flag, unless that has its default.
static Error checkCombination(const Settings &settings) {
  StringRef format = settings.get("--fp8-format");
  StringRef recipe = settings.get("--fp8-recipe");
  bool isOn = !format.empty();
  const std::tuple<bool, StringRef, StringRef> rules[] = {
      {!isOn, "--fp8-param-gather", "needs --fp8-format"},
      {!isOn, "--fp8-reuse-quantized-weight", "needs --fp8-format"},
      {format == "hif8" && recipe != "current", "--fp8-format",
       "hif8 needs --fp8-recipe tensorwise"},
      {isOn && settings.get("--transformer-impl") == "local",
       "--transformer-impl", "local has no FP8; use transformer_engine"},
      {isOn && recipe == "delayed", "--first-last-layers-bf16",
       "does not work with delayed scaling; choose another --fp8-recipe"},
      {isOn, "--tp-only-amax-red",
       "is not supported; remove it and set the option amax-axes"},
  };
  for (const auto &[applies, flag, reason] : rules)
    if (applies)
      if (Error error = settings.requireDefault(flag, reason))
        return error;
  return Error::success();
}

/// Transformer Engine takes these from its environment. The launch may set them
/// itself, as in `env NAME=1` or `srun --export=ALL,NAME=1`.
static Error applyScaleVariables(const Command &command, Options &options) {
  static constexpr std::array<StringLiteral, 3> variables[] = {
      {"current", "NVTE_FP8_CURRENT_SCALING_POWER_2_SCALES", "on"},
      {"blockwise", "NVTE_FP8_BLOCK_SCALING_FP32_SCALES", "off"},
  };
  for (const auto &[recipe, name, pow2] : variables) {
    if (options.getText("recipe") != recipe)
      continue;
    bool isOn = false;
    for (const Word &word : command) {
      size_t at = word.text.find((name + "=").str());
      if (at == std::string::npos)
        continue;
      StringRef value =
          StringRef(word.text).substr(at + name.size() + 1).split(',').first;
      // 0 is the default, so it does not matter whether the launch gets it.
      if (!word.doubt.empty() && (isOn || value != "0"))
        return refuseUnknown(word, name);
      isOn = value == "1";
    }
    if (isOn)
      cantFail(options.set("pow2", pow2));
  }
  return Error::success();
}

static Expected<Options> readLaunch(const Command &command) {
  Settings settings(flags, Settings::Others::RefuseFP8, unsupported);
  std::deque<Node> values;
  if (Error error = collectFlags(command, settings, values))
    return error;
  if (Error error = checkCombination(settings))
    return error;
  if (settings.get("--fp8-format").empty())
    return withoutFP8();

  Expected<Options> options = settings.getOptions(settings.get("--fp8-recipe"));
  if (!options)
    return options;
  if (settings.get("--fp8-recipe") == "delayed")
    cantFail(options->set("reduce-amax", "on"));
  const std::array<StringRef, 3> switches[] = {
      {"--no-fp8-wgrad", "keep-gemms", "wgrad"},
      {"--first-last-layers-bf16", "keep-first",
       settings.get("--num-layers-at-start-in-bf16")},
      {"--first-last-layers-bf16", "keep-last",
       settings.get("--num-layers-at-end-in-bf16")},
      {"--fp8-param-gather", "param-gather", "on"},
      {"--fp8-reuse-quantized-weight", "reuse-weights", "on"},
      {"--fp8-dot-product-attention", "dpa", "on"},
      {"--fp8-multi-head-attention", "mha", "on"},
  };
  for (const auto &[flag, option, value] : switches)
    if (settings.isOn(flag))
      cantFail(options->set(option, value));
  if (Error error = applyScaleVariables(command, *options))
    return error;
  return options;
}

/// `accelerate launch` has flags of the same names, but with other defaults.
static Error refuseAccelerateLaunch(ArrayRef<Word> words) {
  static constexpr Key precision = {"--mixed-precision"};
  for (; !words.empty(); words.consume_front()) {
    ArrayRef<Word> rest = words;
    if (isOneOf(getFlagName(words.front()), precision.names) &&
        isOneOf(takeValue(rest, precision).text, "fp8"))
      return errorAt(words.front().line,
                     "the flags of 'accelerate launch' are not supported; pass "
                     "accelerate's YAML file as config=");
  }
  return Error::success();
}

Expected<Options> config::readMegatron(const Script &script) {
  ArrayRef<Command> commands = script.commands;
  if (llvm::none_of(commands, isLaunch))
    commands = script.unused;
  Options chosen = withoutFP8();
  unsigned chosenLine = 0;
  for (const Command &command : commands) {
    if (Error error = refuseAccelerateLaunch(command))
      return error;
    auto first = llvm::find_if(command, isFP8Word);
    if (first == command.end())
      continue;
    Expected<Options> options = readLaunch(command);
    if (!options)
      return options;
    if (!options->has("recipe"))
      continue;
    if (chosenLine && options->str() != chosen.str())
      return errorAt(first->line,
                     "the script has launches with different FP8 flags, here "
                     "and on line {0}; keep one",
                     chosenLine);
    chosen = *options;
    chosenLine = first->line;
  }
  return chosen;
}
