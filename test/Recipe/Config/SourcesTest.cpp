// The keys, defaults and checks of each source.

#include "Check.h"

using namespace mlir::fp8;

/// The keys start on line 2.
static std::string accelerate(const std::string &keys) {
  return "mixed_precision: fp8\nfp8_config: {" + keys + "}\n";
}

TEST(Accelerate, Defaults) {
  expectOptions("mixed_precision: fp8", accelerateDefaults);
  expectOptions("mixed_precision: FP8\nfp8_config:\n", accelerateDefaults);
  expectOptions(accelerate("margin: null, interval: ~"), accelerateDefaults);
  expectOptions(R"({"mixed_precision": "fp8"})", accelerateDefaults);
}

TEST(Accelerate, KeysAndAliases) {
  const char *cases[][2] = {
      {"backend: te, opt_level: O2", ""},
      {"fp8_format: e4m3", "format=e4m3"},
      {"format: E5M2", "format=e5m2"},
      {"margin: 3", "margin=3"},
      {"fp8_margin: '-1'", "margin=-1"},
      {"Interval: 4", "interval=4"},
      {"amax_history_len: 16", "amax-history-len=16"},
      {"amax_history_length: 2_048", "amax-history-len=2048"},
      {"fp8_amax_history_length: 8.0", "amax-history-len=8"},
      {"amax_compute_algo: MAX", "amax-compute-algo=max"},
      {"amax_compute_algorithm: max", "amax-compute-algo=max"},
      {"override_linear_precision: [false, no, 'False']", ""},
      {"override_linear_precision: [true, false, true]",
       "keep-gemms=fprop,wgrad"},
      {"override_linear_precision: !!python/tuple [false, true, false]",
       "keep-gemms=dgrad"},
      {"use_autocast_during_eval: true", "keep-eval=off"},
      {"use_mxfp8_block_scaling: false", ""},
      {"margin: 2, fp8_margin: '2'", "margin=2"},
  };
  for (auto [keys, changes] : cases)
    expectOptions(accelerate(keys), accelerateDefaults, changes);
  expectOptions("mixed_precision: fp8\nfp8_config:\n"
                "  override_linear_precision: (false, False, true)",
                accelerateDefaults, "keep-gemms=wgrad");
}

TEST(Accelerate, TorchAO) {
  const char *recipe = "recipe=current format=hybrid";
  std::string sharded = "distributed_type: FSDP\n";
  expectOptions(accelerate("backend: AO, margin: 2"), recipe, "");
  expectOptions(sharded + accelerate("backend: ao"), recipe, "param-gather=on");
  expectOptions(sharded + accelerate("backend: AO, pad_inner_dim: false, "
                                     "enable_fsdp_float8_all_gather: false"),
                recipe, "");
}

TEST(Accelerate, BadKeysAndValues) {
  const char *cases[][2] = {
      {"backend: apex", "takes TE, MSAMP or AO, but got 'apex'"},
      {"pad_inner_dim: false", "'pad_inner_dim' is for backend AO alone"},
      {"backend: AO, pad_inner_dim: 16", "takes true or false"},
      {"fp8_format: hif8", "takes one of HYBRID, E4M3, E5M2"},
      {"margin: 1.5", "'margin' takes an integer"},
      {"margin: true", "'margin' takes an integer"},
      {"margin: [1]", "takes a single value, but got a list"},
      {"interval: 0", "'interval' takes an integer from 1"},
      {"amax_history_length: 1.000", "'amax_history_length' takes an integer"},
      {"amax_compute_algo: mean", "takes one of max, most_recent"},
      {"override_linear_precision: [true, false]", "takes three booleans"},
      {"override_linear_precision: [1, 0, 2]", "true or false, but got '2'"},
      {"use_autocast_during_eval: maybe", "takes true or false"},
      {"opt_level: O1", "'opt_level' is for backend MSAMP alone"},
      {"marign: 1", "unknown key 'marign'; did you mean 'margin'?"},
      {"amax_hist_len: 1", "did you mean 'amax_history_len'?"},
      {"colour: red", "the FP8 keys here are backend, fp8_format"},
      {"margin: 1, fp8_margin: 2", "conflicts with 'margin' on line 2"},
  };
  for (auto [keys, message] : cases)
    expectError(accelerate(keys), 2, message);
}

TEST(Accelerate, BadTopLevel) {
  std::string on = "mixed_precision: fp8\n";
  expectError(on + "fp8_confg: {margin: 1}", 2, "did you mean 'fp8_config'?");
  expectError(on + "fp8_config: TE", 2, "takes a mapping, but got 'TE'");
  expectError(on + "fp8_config:\nmargin: 1", 3, "belongs inside 'fp8_config'");
  expectError(on + "fsdp_config:\n  fp8_config: {}", 3, "belongs at the top");
  expectError(R"({"fp8_config": "E4M3"})", 1, "takes a mapping");
  expectError(on + "fp8_config:\n  interval: 1\n  margin:2\n", 4,
              "a space after");
  expectError(on + "recipe: mxfp8", 2, "'recipe' has no effect");
  expectError(on + "fp8_config: {}\nfp8_config: {}", 3, "conflicts with");
  expectError("num_processes: 1\nmixed_percision: fp8", 2,
              "did you mean 'mixed_precision'?");
  expectError("mixed_precison: fp8", 1, "did you mean 'mixed_precision'?");
  expectError("mixed_precision: fp88", 1, "takes one of no, fp16, bf16, fp8");
  expectOptions(on + "tpu_config: {}\nipex_config: {}\nfsdp_config: {}",
                accelerateDefaults);
}

TEST(Accelerate, CountsOnlyWithFP8) {
  for (std::string precision : {"bf16", "fp16", "'no'", "no", "false", "null"})
    expectOptions("mixed_precision: " + precision + "\nfp8_config: {margin: x}",
                  off);
  expectOptions("fp8_config: {backend: TE}", off);
  expectOptions("compute_environment: LOCAL_MACHINE", off);
}

TEST(Accelerate, MXFP8) {
  auto mx = [](const std::string &keys) {
    return accelerate("use_mxfp8_block_scaling: true, " + keys);
  };
  expectOptions(mx("margin: 0, interval: 1, amax_history_length: 1024, "
                   "amax_compute_algorithm: most_recent"),
                "recipe=mxfp8 format=hybrid keep-eval=on");
  for (std::string key : {"margin", "interval", "amax_history_length"})
    expectError(mx(key + ": 2"), 2, "'" + key + "' is for delayed scaling");
  expectError(mx("amax_compute_algo: max"), 2, "but the recipe is mxfp8");
  expectError(mx("fp8_format: E5M2"), 2, "takes HYBRID or E4M3 with MXFP8");
}

TEST(Accelerate, MSAMP) {
  std::string msamp = accelerate("backend: MSAMP");
  expectOptions(msamp, "msamp-level=O2 zero-stage=0");
  expectOptions(
      accelerate("backend: ms-amp, optimization_level: o1, margin: x"),
      "msamp-level=O1 zero-stage=0");
  expectOptions(msamp + "deepspeed_config: {zero_stage: 1}",
                "msamp-level=O2 zero-stage=1");
  expectOptions(msamp + "distributed_type: DEEPSPEED",
                "msamp-level=O2 zero-stage=2");
  expectOptions(accelerate("") + "deepspeed_config: {zero_stage: 3}",
                accelerateDefaults);
  expectError(accelerate("backend: MSAMP, opt_level: O3"), 2, "one of O1, O2");
  expectError(msamp + "deepspeed_config: {zero_stage: 3}", 3, "0, 1 or 2");
  expectError(msamp + "deepspeed_config: {zero_stgae: 1}", 3, "'zero_stage'?");
  expectError(msamp + "deepspeed_config: {deepspeed_config_file: a.json}", 3,
              "needs the ZeRO stage");
}

TEST(Gaudi, KeysAndDefaults) {
  const char *cases[][2] = {
      {R"({"fp8_format": "HYBRID"})", ""},
      {R"({"fp8_format": "e5m2", "_comment": "fp8"})", "format=e5m2"},
      {R"({"margin": 1})", "margin=1"},
      {R"({"interval": "8"})", "interval=8"},
      {R"({"amax_history_len": 4})", "amax-history-len=4"},
      {R"({"amax_compute_algo": "Max"})", "amax-compute-algo=max"},
      {R"({"reduce_amax": "true"})", "reduce-amax=on"},
      {"{'reduce_amax': True}", "reduce-amax=on"},
      {"fp8_format: hybrid\nmargin: 1", "margin=1"},
  };
  for (auto [content, changes] : cases)
    expectOptions(content, gaudiDefaults, changes);
}

TEST(Gaudi, Errors) {
  expectError("{\n\"fp8_format\": \"E4M3\"}", 2, "one of HYBRID, E5M2");
  expectError(R"({"fp8_fromat": "E5M2"})", 1, "did you mean 'fp8_format'?");
  expectError(R"({"margin": 0, "intervall": 2})", 1, "mean 'interval'?");
  expectError(R"({"margin": 0, "seed": 2})", 1, "unknown key 'seed'");
  expectError(R"({"margin": 0, "backend": "TE"})", 1, "it is accelerate's");
  expectError(R"({"reduce_amax": 2})", 1, "takes true or false");
}

/// The keys start on line 2, and `zero` is on line 3.
static std::string deepSpeed(const std::string &keys,
                             const std::string &zero = "null") {
  return "{\n\"msamp\": {" + keys + "},\n\"zero_optimization\": " + zero + "}";
}

TEST(DeepSpeed, KeysAndDefaults) {
  std::string on = R"("enabled": true)";
  expectOptions(deepSpeed(on), "msamp-level=O1 zero-stage=0");
  expectOptions(deepSpeed(on + R"(, "opt_level": "o2")", R"({"stage": "3"})"),
                "msamp-level=O2 zero-stage=3");
  expectOptions(deepSpeed(on + R"(, "opt_level": "O3")", "true"),
                "msamp-level=O3 zero-stage=1");
  for (std::string zero : {"false", "{}", R"({"stage": "auto"})"})
    expectOptions(deepSpeed(on, zero), "msamp-level=O1 zero-stage=0");
  expectOptions(deepSpeed(on + R"(, "use_te": true)"),
                "msamp-level=O1 zero-stage=0 recipe=delayed format=hybrid "
                "margin=0 interval=1 amax-history-len=1024 "
                "amax-compute-algo=max reduce-amax=on");
}

TEST(DeepSpeed, NotEnabledIsNotValidated) {
  expectOptions(R"({"train_batch_size": 8})", off);
  expectOptions(deepSpeed(R"("opt_level": "O9")"), off);
  expectOptions(deepSpeed(R"("enabled": false, "x": 1)", R"({"stage": 9})"),
                off);
}

TEST(DeepSpeed, Errors) {
  std::string on = R"("enabled": true)", o3 = on + R"(, "opt_level": "O3")";
  expectError(deepSpeed(o3), 2, "stage 1 or 2, but the stage is 0");
  expectError(deepSpeed(o3, R"({"stage": 3})"), 2, "but the stage is 3");
  expectError(deepSpeed(on, R"({"stage": 4})"), 3, "from 0 to 3");
  expectError(deepSpeed(on, R"({"stgae": 1})"), 3, "did you mean 'stage'?");
  expectError(deepSpeed(on, "2"), 3, "takes a mapping");
  expectError(deepSpeed(on + R"(, "opt_level": 2)"), 2, "one of O1, O2, O3");
  expectError(deepSpeed(on + R"(, "use_te": "x")"), 2, "true or false");
  expectError(deepSpeed(on + R"(, "optlevel": "O2")"), 2, "'opt_level'?");
  expectError(deepSpeed(R"("enabeld": true)"), 2, "did you mean 'enabled'?");
  expectError(deepSpeed(R"("enabled": "auto")"), 2, "but got 'auto'");
  expectError(R"({"msamp": true})", 1, "takes a mapping");
  expectError(R"({"bf16": {}, "ms_amp": {}})", 1, "did you mean 'msamp'?");
  expectError(R"({"msmap": {}})", 1, "did you mean 'msamp'?");
  expectError(R"({"bf16": {}, "fp8": {}})", 1, "unknown key 'fp8'");
  expectError(R"({"msamp": {}, "use_te": true})", 1, "belongs inside 'msamp'");
}

TEST(Megatron, DelayedFlags) {
  const char *cases[][2] = {
      {"", ""},
      {"--fp8-recipe delayed --transformer-impl transformer_engine", ""},
      {"--fp8-format E4M3", "format=e4m3"},
      {"--fp8-margin -1", "margin=-1"},
      {"--fp8_interval=4", "interval=4"},
      {"--fp8-amax-history-len '16'", "amax-history-len=16"},
      {"--FP8-AMAX-COMPUTE-ALGO max", "amax-compute-algo=max"},
      {"--no-fp8-wgrad", "keep-gemms=wgrad"},
      {"--disable-fp8-wgrad --bf16", "keep-gemms=wgrad"},
      {"--fp8-param-gather", "param-gather=on"},
      {"--fp8-param-gather False", ""},
      {"--fp8-reuse-quantized-weight", "reuse-weights=on"},
      {"--fp8-dot-product-attention", "dpa=on"},
      {"--fp8-multi-head-attention", "mha=on"},
      {"--optimizer adamax --log-interval 5 --fp32-residual-connection", ""},
  };
  for (auto [flags, changes] : cases)
    expectOptions(std::string("--fp8-format hybrid ") + flags, megatronDefaults,
                  changes);
}

TEST(Megatron, OtherRecipes) {
  for (std::string recipe : {"tensorwise", "mxfp8", "mxfp8-32x32", "blockwise"})
    expectOptions("--fp8-format e4m3 --fp8-margin 0 --no-fp8-wgrad "
                  "--fp8-amax-history-len 1 --fp8-recipe " +
                      recipe,
                  "format=e4m3 keep-gemms=wgrad recipe=" + recipe);
  std::string hif8 = "--fp8-format hif8 --fp8-recipe tensorwise ";
  expectOptions(hif8 + "--first-last-layers-bf16",
                "recipe=current format=hif8 keep-first=1 keep-last=1");
  expectOptions(hif8 + "--first-last-layers-bf16 "
                       "--num-layers-at-start-in-bf16 2 "
                       "--num-layers-at-end-in-bf16 0",
                "recipe=current format=hif8 keep-first=2 keep-last=0");
}

TEST(Megatron, FlagsThatItIgnoresAreNoError) {
  for (std::string recipe : {"tensorwise", "mxfp8", "mxfp8-32x32", "blockwise"})
    for (const char *flags :
         {"--fp8-margin 1 --fp8-interval 2 --fp8-amax-history-len 1024",
          "--fp8-amax-compute-algo max --tp-only-amax-red", "--fp8-margin $M",
          "--num-layers-at-start-in-bf16 2 --num-layers-at-end-in-bf16 $N"})
      expectOptions("run --fp8-format e4m3 --fp8-recipe " + recipe + " " +
                        flags,
                    "format=e4m3 recipe=" + recipe);
  expectOptions("--fp8-format hybrid --num-layers-at-end-in-bf16 2",
                megatronDefaults);
}

TEST(Megatron, WithoutAFormat) {
  expectOptions("--num-layers 2 --transformer-impl local", off);
  expectOptions("--fp8-recipe mxfp8 --fp8-margin 2", off);
  expectError("--fp8-param-gather", 1, "needs --fp8-format");
  expectError("--fp8-reuse-quantized-weight", 1, "needs --fp8-format");
}

TEST(Megatron, Errors) {
  const char *cases[][2] = {
      {"--fp8-format e5m2", "takes one of e4m3, hybrid, hif8"},
      {"--fp8-format hif8", "hif8 needs --fp8-recipe tensorwise"},
      {"--fp8-recipe custom", "'custom', which is not supported"},
      {"--fp8-recipe rowwise", "takes one of delayed, tensorwise"},
      {"--fp8-margin --bf16", "'--fp8-margin' needs a value"},
      {"--fp8-interval", "'--fp8-interval' needs a value"},
      {"--fp8-amax-history-len 0", "takes an integer from 1"},
      {"--fp8-recipe mxfp8 --fp8-margin x", "takes an integer"},
      {"--first-last-layers-bf16", "does not work with delayed scaling"},
      {"--transformer-impl local", "local has no FP8"},
      {"--fp8-fromat e4m3", "did you mean '--fp8-format'?"},
      {"--pf8-margin 1", "did you mean '--fp8-margin'?"},
      {"--amax-history-len 4", "did you mean '--fp8-amax-history-len'?"},
      {"--first-last-layer-bf16", "did you mean '--first-last-layers-bf16'?"},
      {"-fp8-margin 1", "did you mean '--fp8-margin'?"},
      {"\xE2\x80\x94"
       "fp8-margin 1",
       "did you mean '--fp8-margin'?"},
      {"--use-fp8-everywhere-possible", "the FP8 flags here are --fp8-format"},
      {"--fp8-hybrid", "'--fp8-hybrid' is not supported"},
      {"--fp4-format e2m1", "'--fp4-format' is not supported"},
      {"--tp-only-amax-red", "'--tp-only-amax-red' is not supported"},
      {"--hif8-grad-margin 9", "'--hif8-grad-margin' is not supported"},
      {"--fp8-quantizer-factory a.b", "is not supported"},
      {"--moe-router-padding-for-fp8", "is not supported"},
      {"--mixed_precision=fp8", "'accelerate launch' are not supported"},
  };
  for (auto [flags, message] : cases)
    expectError(std::string("--fp8-format hybrid\n") + flags, 2, message);
}

TEST(RecipeFile, ReadsEveryOption) {
  for (const OptionInfo &option : getOptionTable()) {
    if (option.name == "config" || option.name == "recipe" ||
        option.kind == OptionKind::Layers)
      continue;
    std::string name = option.name.str();
    std::string value =
        option.values.empty() ? "1" : option.values.rsplit('|').second.str();
    expectOptions("recipe: delayed\n" + name + ": " + value,
                  "recipe=delayed " + name + "=" + value);
  }
}

TEST(RecipeFile, Spellings) {
  expectOptions("version: 1", "recipe=current");
  expectOptions("Format: E4M3\nmin_size: '0'\npow2: yes",
                "recipe=current format=e4m3 min-size=0 pow2=on");
  expectOptions("recipe: tensorwise\nkeep_gemms: wgrad, fprop",
                "recipe=current keep-gemms=fprop,wgrad");
  expectOptions(R"({"weights": [0, 2], "include": [], "split-accumulator": [],
                    "exclude": null, "amax-epsilon": 1e-12, "strict": false})",
                "recipe=current weights=0,2 split-accumulator=none "
                "amax-epsilon=1e-12 strict=off");
  expectOptions("{exclude: [a/*, b/*/c]}", "recipe=current exclude=a/*,b/*/c");
  expectOptions("msamp-level: O2", "msamp-level=O2");
  expectOptions("recipe: mxfp8\nmargin: 0\nreduce-amax: on", "recipe=mxfp8");
}

TEST(RecipeFile, Errors) {
  expectError("novelty: 1\nversion: 2", 2,
              "reads recipe files up to version 1");
  expectError("recipe: delayed\nversion: one", 2, "'version' takes 1");
  expectError("version: 1\nconfig: a.yaml", 2, "cannot name another");
  expectError("recipe: delayed\nfromat: e4m3", 2, "did you mean 'format'?");
  expectError(R"({"recipe": {}, "gemms": []})", 1, "this is a whole report");
  expectError("recipie: delayed", 1, "did you mean 'recipe'?");
  expectError("recipe: {name: delayed}", 1, "single value, but got a mapping");
  expectError("exclude: {a: b}", 1, "takes a list, but got a mapping");
  expectError("exclude: [[a]]", 1, "a list of plain values");
  expectError("recipe: delayed\nexclude: *head", 2, "in quotes");
  expectError("recipe: mxfp8\nmargin: 1", 2, "'margin' is for delayed");
  expectError("version: 1\namax-axes: [data]", 2, "the recipe is current");
}

TEST(RecipeFile, IsToldFromGaudi) {
  expectOptions(R"({"margin": 1})", gaudiDefaults, "margin=1");
  expectOptions(R"({"margin": 1, "recipe": "delayed"})",
                "recipe=delayed margin=1");
  expectError(R"({"margin": 1, "version": 1})", 1, "the recipe is current");
  expectError("margin: 1", 1, "could be fp8-opt's or Gaudi's");
  expectError(R"({"amax-history-len": 4})", 1, "could be fp8-opt's or Gaudi's");
  expectError("recipe: delayed\nfp8_format: e5m2", 2, "calls it 'format'");
}
