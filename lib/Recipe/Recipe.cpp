#include "fp8/Recipe/Recipe.h"
#include "fp8/Recipe/Config.h"
#include "fp8/Support/System.h"
#include "fp8/Support/Targets.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::fp8;
using llvm::Error;
using llvm::Expected;

namespace {
struct RecipeRow {
  StringLiteral name;
  ScaleRule rule;
  /// Of inputs and gradients.
  BlockShape block;
  BlockShape weightBlock;
  /// The options that this recipe has beyond the common ones, with defaults.
  StringLiteral defaults;
  /// Transformer Engine's variable that, if 1, reverses the default of pow2.
  StringLiteral pow2Variable = "";
  bool needsSplitAccumulator = false;
  /// No option names it: msamp-level selects it when no recipe is named.
  bool isMSAMP = false;
};
} // namespace

constexpr int64_t kWhole = BlockShape::kWhole;

// clang-format off
static constexpr RecipeRow kRecipes[] = {
    {"current", ScaleRule::Ratio, {kWhole, kWhole}, {kWhole, kWhole},
     "format=hybrid pow2=off amax-epsilon=0 dpa=off mha=off",
     "NVTE_FP8_CURRENT_SCALING_POWER_2_SCALES"},
    {"delayed", ScaleRule::Stored, {kWhole, kWhole}, {kWhole, kWhole},
     "format=hybrid pow2=off margin=0 interval=1 amax-history-len=1024 amax-compute-algo=max "
     "reduce-amax=on calibrate=off dpa=off mha=off"},
    {"rowwise", ScaleRule::Ratio, {1, kWhole}, {1, kWhole},
     "format=e4m3 pow2=on amax-epsilon=0 dpa=off"},
    {"mxfp8", ScaleRule::ExponentCeil, {1, 32}, {1, 32},
     "format=e4m3 mx-rounding=rceil dpa=off"},
    {"mxfp8-32x32", ScaleRule::ExponentCeil, {1, 32}, {32, 32},
     "format=e4m3 mx-rounding=rceil dpa=off"},
    {"blockwise", ScaleRule::Ratio, {1, 128}, {128, 128},
     "format=e4m3 pow2=on amax-epsilon=0 input-block-dim=1 weight-block-dim=2 grad-block-dim=1 "
     "split-accumulator=fprop,dgrad,wgrad",
     "NVTE_FP8_BLOCK_SCALING_FP32_SCALES", /*needsSplitAccumulator=*/true},
};
static constexpr RecipeRow kMSAMP =
    {"of msamp-level", ScaleRule::Stored, {kWhole, kWhole}, {kWhole, kWhole},
     "format=hybrid margin=0 amax-history-len=16 reduce-amax=on",
     "", /*needsSplitAccumulator=*/false, /*isMSAMP=*/true};
// clang-format on

constexpr StringLiteral kCommonDefaults =
    "enabled=on split-accumulator=dgrad,wgrad keep-gemms=none keep-eval=off";
constexpr StringLiteral kGemms[] = {"fprop", "dgrad", "wgrad"};
constexpr TensorRole kOperands[3][2] = {{TensorRole::Input, TensorRole::Weight},
                                        {TensorRole::Grad, TensorRole::Weight},
                                        {TensorRole::Input, TensorRole::Grad}};

static Options getDefaults(const RecipeRow &row) {
  Options defaults = cantFail(Options::parse(kCommonDefaults))
                         .overriddenBy(cantFail(Options::parse(row.defaults)));
  if (!row.isMSAMP)
    cantFail(defaults.set("recipe", row.name));
  if (!row.pow2Variable.empty() &&
      llvm::sys::Process::GetEnv(row.pow2Variable) == "1")
    cantFail(defaults.set("pow2", defaults.getSwitch("pow2") ? "off" : "on"));
  return defaults;
}

static bool hasOption(const RecipeRow &row, StringRef name) {
  Options defaults = getDefaults(row);
  if (name == "weight-only" || name == "cpu-weight-only")
    return true;
  if (name == "amax-axes")
    return defaults.has("reduce-amax");
  for (StringRef role : {"input-", "weight-", "grad-"})
    if (name.starts_with(role) && defaults.has(name.drop_front(role.size())))
      return true;
  return defaults.has(name);
}

static std::string listRecipes(function_ref<bool(const RecipeRow &)> test) {
  SmallVector<StringRef> names;
  for (const RecipeRow &row : kRecipes)
    if (test(row))
      names.push_back(row.name);
  return llvm::join(names, ", ");
}

static bool takesFormat(const RecipeRow &row, StringRef choice) {
  StringRef recipes = getInfo(chooseFormat(choice, false)).recipes;
  return recipes.empty() ||
         llvm::is_contained(llvm::split(recipes, ','), row.name);
}

static Error checkOptions(const RecipeRow &row, const Options &resolved) {
  for (const auto &entry : resolved) {
    StringRef name = entry.first;
    // A feature that the recipe lacks may still be turned off.
    bool isOff = entry.second == "off" &&
                 llvm::is_contained({"dpa", "mha", "calibrate"}, name);
    if (!isOff && !hasOption(row, name))
      return makeError(
          "option '{0}' does not apply to the recipe {1}, but to {2}", name,
          row.name, listRecipes([&](const RecipeRow &other) {
            return hasOption(other, name);
          }));
  }
  StringRef format = resolved.getText("format");
  if (!takesFormat(row, format))
    return makeError(
        "the format {0} does not go with the recipe {1}, but with {2}", format,
        row.name, listRecipes([&](const RecipeRow &other) {
          return takesFormat(other, format);
        }));
  if (row.needsSplitAccumulator &&
      resolved.getList("split-accumulator").size() != std::size(kGemms))
    return makeError("option 'split-accumulator' must name all of fprop, dgrad "
                     "and wgrad under the recipe {0}",
                     row.name);
  if (llvm::count_if(resolved, [](const auto &entry) {
        return StringRef(entry.first).ends_with("-block-dim") &&
               entry.second == "2";
      }) > 1)
    return makeError("at most one of input-block-dim, weight-block-dim and "
                     "grad-block-dim may be 2");
  if (resolved.getSwitch("mha") && !resolved.getSwitch("dpa"))
    return makeError("option 'mha' needs dpa=on");
  if (resolved.has("amax-axes") && !resolved.getSwitch("reduce-amax"))
    return makeError("option 'amax-axes' needs reduce-amax=on");
  return Error::success();
}

static TensorRecipe getTensor(const RecipeRow &row, const Options &options,
                              TensorRole role) {
  std::string prefix = (stringifyTensorRole(role) + "-").str();
  bool isGrad = role == TensorRole::Grad;
  TensorRecipe tensor;
  tensor.role = role;
  tensor.format = chooseFormat(options.getText("format"), isGrad);
  const FormatInfo &format = getInfo(tensor.format);
  tensor.target = isGrad ? format.gradientTarget : format.forwardTarget;
  tensor.block = role == TensorRole::Weight ? row.weightBlock : row.block;
  if (int64_t dims = options.getInteger(prefix + "block-dim", 0))
    tensor.block.rows = dims == 2 ? tensor.block.cols : 1;
  tensor.rule =
      symbolizeScaleRule(options.getText("mx-rounding")).value_or(row.rule);
  tensor.epsilon = options.getNumber(prefix + "amax-epsilon",
                                     options.getNumber("amax-epsilon", 0));
  tensor.pow2 = options.getSwitch(prefix + "pow2", options.getSwitch("pow2"));
  tensor.margin = options.getInteger("margin", 0);
  tensor.interval =
      options.getSwitch("calibrate") ? 1 : options.getInteger("interval", 1);
  tensor.historyLen = options.getInteger("amax-history-len", 1);
  tensor.mostRecent = options.getText("amax-compute-algo") == "most_recent";
  if (row.isMSAMP) {
    tensor.pow2 = true;
    tensor.warmsUp = role != TensorRole::Weight;
    tensor.rule = tensor.warmsUp ? ScaleRule::Stored : ScaleRule::Ratio;
  }
  return tensor;
}

static const RecipeRow &findRow(const Options &options) {
  if (options.has("msamp-level") && !options.has("recipe"))
    return kMSAMP;
  return *llvm::find_if(kRecipes, [&](const RecipeRow &row) {
    return row.name == options.getText("recipe", "current");
  });
}

Expected<Recipe> Recipe::get(const Options &options) {
  Options given = options.only(OptionGroup::Recipe);
  const RecipeRow &row = findRow(options);
  Recipe recipe;
  recipe.isNamed = given.has("recipe") || given.has("format");
  given.erase("recipe");
  const Options &resolved = recipe.resolved =
      getDefaults(row).overriddenBy(given);
  if (Error error = checkOptions(row, resolved))
    return error;
  recipe.weightOnly =
      resolved.getSwitch("weight-only", resolved.getSwitch("cpu-weight-only") &&
                                            !Gpu::get(options));

  for (auto [i, gemm] : llvm::enumerate(kGemms)) {
    recipe.split[i] =
        llvm::is_contained(resolved.getList("split-accumulator"), gemm);
    for (auto [operand, role] :
         llvm::zip_equal(recipe.operands[i], kOperands[i])) {
      operand = getTensor(row, resolved, role);
      operand.isWide = llvm::is_contained(resolved.getList("keep-gemms"), gemm);
      operand.isWide |= role != TensorRole::Weight && recipe.weightOnly;
    }
  }
  // The gradient is then that of the very weight which the forward pass used.
  if (recipe.weightOnly)
    recipe.operands[unsigned(Gemm::Dgrad)][1].block =
        recipe[TensorRole::Weight].block.transposed();
  recipe.enabled = resolved.getSwitch("enabled");
  recipe.calibrate = resolved.getSwitch("calibrate");
  recipe.keepEval = resolved.getSwitch("keep-eval");
  recipe.dpa = resolved.getSwitch("dpa");
  recipe.mha = resolved.getSwitch("mha");
  return recipe;
}

const TensorRecipe &Recipe::operator[](TensorRole role) const {
  return get(role == TensorRole::Grad ? Gemm::Dgrad : Gemm::Fprop, role);
}

const TensorRecipe &Recipe::get(Gemm gemm, TensorRole role) const {
  for (const TensorRecipe &operand : operands[unsigned(gemm)])
    if (operand.role == role)
      return operand;
  return (*this)[role];
}

Granularity Recipe::getGranularity() const {
  return fp8::getGranularity((*this)[TensorRole::Input].block,
                             (*this)[TensorRole::Weight].block);
}

bool Recipe::isEmulatedOn(Gpu gpu) const {
  return !gpu.hasFp8() ||
         !getInfo((*this)[TensorRole::Input].format).isNative() ||
         (getGranularity() == Granularity::Mx && !gpu.hasMx());
}

static Error checkLevel(const Options &options) {
  StringRef level = options.getText("msamp-level");
  int64_t stage = options.getInteger("zero-stage", 0);
  if (level.empty()) {
    for (StringRef name : {"zero-stage", "data-axis", "use-te", "parameters",
                           "first-moments", "second-moments"})
      if (options.has(name))
        return makeError("option '{0}' needs msamp-level", name);
    return Error::success();
  }
  if (level == "O3" && stage != 1 && stage != 2)
    return makeError(
        "msamp-level=O3 needs zero-stage 1 or 2, but the stage is {0}", stage);
  if (options.has("data-axis") && stage == 0)
    return makeError("option 'data-axis' needs a zero-stage above 0");
  if (options.has("recipe") && !options.getSwitch("use-te", true))
    return makeError("use-te=off asks for MS-AMP's own scaling, but the recipe "
                     "is {0}; leave one of them out",
                     options.getText("recipe"));
  return Error::success();
}

/// Gives `target=auto` its meaning.
static void chooseTarget(Options &options) {
  if (options.getText("target", "auto") == "auto") {
    std::optional<Gpu> gpu = Gpu::find(options.getText("gpu"));
    std::string native = gpu && gpu->hasKernels ? gpu->getName() : "portable";
    options.erase("target");
    if (gpu || options.has("default-target"))
      cantFail(
          options.set("target", options.getText("default-target", native)));
    if (Gpu::get(options) && !options.has("keep-slow"))
      cantFail(options.set("keep-slow", "on"));
  }
  // Without kernels there is nothing to check or to tune.
  if (!TargetInfo::get(options).isGpu()) {
    if (options.has("gpu"))
      options.erase("check-device");
  } else if (options.has("default-tuning") && !options.has("tuning")) {
    cantFail(options.set("tuning", options.getText("default-tuning")));
  }
}

static Error checkTarget(const Options &options) {
  const TargetInfo &row = TargetInfo::get(options);
  StringRef target = row.name, gpu = options.getText("gpu");
  if (options.has("gpu") && target != gpu && row.hasKernels())
    return makeError(
        "target={0} does not run on gpu={1}; leave one of them out", target,
        gpu);
  if (!Gpu::get(options))
    for (StringRef name :
         {"keep-slow", "library", "library-lacks", "overlap", "check-device"})
      if (options.has(name))
        return makeError("option '{0}' needs a GPU, but the target is {1}",
                         name, target);
  if (options.has("cpu-isa") && row.lowering != Lowering::CpuKernels)
    return makeError("option 'cpu-isa' needs target=cpu, but the target is {0}",
                     target);
  if (options.has("tuning") && !row.isGpu())
    return makeError(
        "option 'tuning' needs a GPU target, but the target is {0}", target);
  if (!row.hasKernels())
    for (StringRef name : {"fuse", "gemm", "dump-kernels"})
      if (options.has(name))
        return makeError("option '{0}' needs a target that has kernels, but "
                         "the target is {1}",
                         name, target);
  StringRef report = options.getText("report", ".json");
  if (!report.ends_with_insensitive(".json") &&
      !report.ends_with_insensitive(".html"))
    return makeError(
        "option 'report' takes a .json or .html file, but got '{0}'", report);
  return Error::success();
}

static Error blameConfig(Error error, const Options &given) {
  if (!given.has("config"))
    return error;
  return makeError("{0} (with the config file '{1}')",
                   toString(std::move(error)), given.getText("config"));
}

Expected<Options> fp8::mergeOptions(const Options &options) {
  Options merged = options;
  if (options.has("config")) {
    Expected<Options> config = readConfig(options.getText("config"));
    if (!config)
      return config.takeError();
    merged = config->overriddenBy(options);
    merged.erase("config");
  }
  if (merged.getSwitch("use-te") && !merged.has("recipe"))
    cantFail(merged.set("recipe", "delayed"));
  if (merged.has("gpu") && !Gpu::find(merged.getText("gpu")))
    return blameConfig(
        makeError("option 'gpu' takes a name such as sm_90 (an H100) or sm_100 "
                  "(a B200), but got '{0}'",
                  merged.getText("gpu")),
        options);
  if (Error error = checkLevel(merged))
    return blameConfig(std::move(error), options);
  if (Error error = Recipe::get(merged).takeError())
    return blameConfig(std::move(error), options);
  return merged;
}

Expected<Options> fp8::resolveOptions(const Options &options) {
  Expected<Options> merged = mergeOptions(options);
  if (!merged)
    return merged;
  chooseTarget(*merged);
  if (Error error = checkTarget(*merged))
    return blameConfig(std::move(error), options);
  return merged;
}
