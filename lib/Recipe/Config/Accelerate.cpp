// The file that `accelerate config` writes.

#include "Sources.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

static Expected<std::string> convertPrecision(const Node &value) {
  // A bare `no` is a boolean in YAML, and tools save it again as `false`.
  if (isOneOf(value.text, "no|false|none|fp16|bf16|fp8"))
    return normalizeKey(value.text);
  return makeError("takes one of no, fp16, bf16, fp8, but got {0}",
                   value.describe());
}

static Expected<std::string> convertBackend(const Node &value) {
  if (isOneOf(value.text, "TE"))
    return "TE";
  if (isOneOf(value.text, "MSAMP|MS-AMP"))
    return "MSAMP";
  if (isOneOf(value.text, "AO"))
    return "AO";
  return makeError("takes TE, MSAMP or AO, but got {0}", value.describe());
}

/// Three booleans: a list, or text such as `(false, false, true)`.
static Expected<std::string> convertOverrides(const Node &value) {
  SmallVector<StringRef> items;
  if (value.kind == Node::List)
    for (const Entry &item : value.entries)
      items.push_back(item.value->text);
  else
    llvm::SplitString(value.text, items, "()[], \t\n");
  if (items.size() != 3)
    return makeError("takes three booleans, for fprop, dgrad and wgrad, but "
                     "got {0}",
                     value.describe());
  SmallVector<StringRef> kept, gemms = {"fprop", "dgrad", "wgrad"};
  for (auto [gemm, item] : llvm::zip_equal(gemms, items)) {
    Expected<std::string> isKept = convertSwitch({Node::Scalar, item.str()});
    if (!isKept)
      return isKept;
    if (*isKept == "on")
      kept.push_back(gemm);
  }
  return llvm::join(kept, ",");
}

static constexpr Key rootKeys[] = {
    {"mixed_precision", "no", "", "", convertPrecision},
    {"fp8_config"},
};

/// The long aliases are what the wizard writes.
static constexpr Key keys[] = {
    {"backend|fp8_backend", "TE", "", "", convertBackend},
    {"fp8_format|format", "HYBRID", "format", "HYBRID|E4M3|E5M2"},
    {"margin|fp8_margin", "0", "margin"},
    {"interval|fp8_interval", "1", "interval"},
    {"amax_history_len|amax_history_length|fp8_amax_history_len|"
     "fp8_amax_history_length",
     "1024", "amax-history-len"},
    {"amax_compute_algo|amax_compute_algorithm|fp8_amax_compute_algo|"
     "fp8_amax_compute_algorithm",
     "most_recent", "amax-compute-algo"},
    {"override_linear_precision|fp8_override_linear_precision", "",
     "keep-gemms", "", convertOverrides},
    {"use_autocast_during_eval|fp8_use_autocast_during_eval", "off", "", "",
     convertSwitch},
    {"use_mxfp8_block_scaling|fp8_use_mxfp8_block_scaling", "off", "", "",
     convertSwitch},
    {"opt_level|optimization_level|fp8_opt_level|fp8_optimization_level", "O2",
     "", "O1|O2"},
    {"enable_fsdp_float8_all_gather|fp8_enable_fsdp_float8_all_gather", "on",
     "", "", convertSwitch},
    {"pad_inner_dim|fp8_pad_inner_dim", "on", "", "", convertSwitch},
};

static Expected<std::string> readZeroStage(const Node &root) {
  const Entry *type = root.find("distributed_type");
  const Entry *section = root.find("deepspeed_config");
  bool usesDeepSpeed = (type && isOneOf(type->value->text, "DEEPSPEED")) ||
                       (section && !section->value->entries.empty());
  if (!usesDeepSpeed)
    return "0";

  static constexpr Key stageKeys[] = {{"zero_stage", "2", "zero-stage"}};
  Settings settings(stageKeys, Settings::Others::RefuseSlips);
  if (Error error = settings.read(section))
    return error;
  const Entry *stage = settings.getEntry("zero_stage");
  const Entry *file =
      section ? section->value->find("deepspeed_config_file") : nullptr;
  if (!stage && file && file->value->kind != Node::Null)
    return errorAt(file->line,
                   "MS-AMP needs the ZeRO stage, which '{0}' leaves to another "
                   "file; set zero_stage here, or pass that file as config=",
                   file->key);
  if (settings.get("zero_stage") == "3")
    return errorAt(stage->line,
                   "'{0}' takes 0, 1 or 2 with backend MSAMP, but got 3",
                   stage->key);
  return settings.get("zero_stage").str();
}

/// As in accelerate, Transformer Engine's keys are ignored.
static Expected<Options> readMSAMP(const Node &root, Settings &settings) {
  if (Error error = settings.check("opt_level"))
    return error;
  Expected<std::string> stage = readZeroStage(root);
  if (!stage)
    return stage.takeError();
  Options options;
  cantFail(options.set("msamp-level", settings.get("opt_level")));
  cantFail(options.set("zero-stage", *stage));
  return options;
}

/// torchao's default recipe. The other backends' keys are ignored, as in
/// accelerate, and products are padded wherever a library needs that.
static Expected<Options> readTorchAO(const Node &root, Settings &settings) {
  for (StringRef name : {"enable_fsdp_float8_all_gather", "pad_inner_dim"})
    if (Error error = settings.check(name))
      return error;
  Options options = cantFail(Options::parse("recipe=current format=hybrid"));
  const Entry *type = root.find("distributed_type");
  if (type && isOneOf(type->value->text, "FSDP") &&
      settings.isOn("enable_fsdp_float8_all_gather"))
    cantFail(options.set("param-gather", "on"));
  return options;
}

static Expected<Options> readTransformerEngine(Settings &settings) {
  if (Error error = settings.check())
    return error;
  for (StringRef name : {"enable_fsdp_float8_all_gather", "pad_inner_dim"})
    if (Error error = settings.requireDefault(
            name, "is for backend AO alone; remove it, or set that backend"))
      return error;
  if (Error error = settings.requireDefault(
          "opt_level", "is for backend MSAMP alone; remove it, or set that "
                       "backend"))
    return error;
  bool isMX = settings.isOn("use_mxfp8_block_scaling");
  if (isMX && settings.get("fp8_format") == "E5M2")
    return settings.requireDefault(
        "fp8_format", "takes HYBRID or E4M3 with MXFP8, but got E5M2");

  Expected<Options> options = settings.getOptions(isMX ? "mxfp8" : "delayed");
  if (!options)
    return options;
  if (!isMX)
    cantFail(options->set("reduce-amax", "on"));
  cantFail(options->set(
      "keep-eval", settings.isOn("use_autocast_during_eval") ? "off" : "on"));
  return options;
}

Expected<Options> config::readAccelerate(const Node &root) {
  if (Error error = refuseStrayKeys(root, "fp8_config",
                                    "mixed_precision|fp8_config", keys))
    return error;
  Settings top(rootKeys, Settings::Others::RefuseFP8);
  if (Error error = top.read(root))
    return error;
  // Gaudi's inference toolkit has an `fp8_config` too, which is a format.
  const Entry *section = top.getEntry("fp8_config");
  bool isMalformed = section && section->value->kind != Node::Mapping;
  if (top.get("mixed_precision") != "fp8" && !isMalformed)
    return withoutFP8();

  Settings settings(keys, Settings::Others::Refuse);
  if (Error error = settings.collect(section))
    return error;
  if (Error error = settings.check("backend"))
    return error;
  if (settings.get("backend") == "AO")
    return readTorchAO(root, settings);
  return settings.get("backend") == "MSAMP" ? readMSAMP(root, settings)
                                            : readTransformerEngine(settings);
}
