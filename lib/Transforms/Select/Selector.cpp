#include "Selector.h"
#include "Cost.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Support/Glob.h"
#include "fp8/Support/System.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::fp8;

static bool isHalfWidth(const Site &site) {
  const Contraction &dot = site.getFirst().dot;
  return llvm::any_of(dot.op->getOperands(), [](Value operand) {
    return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(operand));
  });
}

/// For each slice of a site, the last pattern that matches it. A site with no
/// slices has one.
static SmallVector<Globs::Match, 1> matchSlices(Globs &globs,
                                                const Site &site) {
  auto matchWith = [&](const std::string &suffix) {
    SmallVector<std::string, 2> names{site.base}, qualified = site.qualified;
    names.append(site.aliases);
    for (std::string &name : llvm::concat<std::string>(names, qualified))
      name += suffix;
    return globs.match(names, qualified);
  };
  SmallVector<Globs::Match, 1> matches(site.positions.size());
  if (globs.empty())
    return matches;
  Globs::Match whole = matchWith("");
  for (auto [match, position] : llvm::zip_equal(matches, site.positions))
    match = position.empty()
                ? whole
                : std::max(whole, matchWith(Site::getSuffix(position)));
  return matches;
}

static BitVector findMatched(Globs &globs, const Site &site) {
  BitVector matched;
  for (Globs::Match match : matchSlices(globs, site))
    matched.push_back(match.has_value());
  return matched;
}

/// What the scopes around `op` set.
static Options getScopes(Operation *op) {
  Options merged;
  for (; op; op = op->getParentOp())
    if (auto attr = op->getAttrOfType<RecipeAttr>(RecipeAttr::kAttrName))
      merged = attr.getOptions().overriddenBy(merged);
  return merged;
}

namespace {
struct Resolved {
  Recipe recipe;
  RecipeAttr attr;
};

/// One site's recipe, and what `layers` says of it.
struct Choice {
  const Resolved *resolved = nullptr;
  /// The slices for which FP8 is not enabled.
  BitVector disabled;
  /// No default may keep it wide.
  bool isForced = false;
  /// Its weight arrives in FP8.
  bool isStored = false;
};

class Selector {
public:
  Selector(ModuleOp module, const Host &host, const ModuleOptions &options)
      : module(module), host(host), options(options),
        layers(options.given.getLayers()) {}
  FailureOr<DenseSet<const Product *>> run(const Entries &entries);

private:
  llvm::Error readPatterns();
  llvm::Expected<const Resolved &> resolve(const Options &inner);
  llvm::Expected<Choice> choose(const Site &site, Operation *first);
  llvm::Error fitRecipe(const StoredWeight &stored, Choice &choice);
  std::string findWish(const Site &site, const Choice &choice);
  std::string findObstacle(const Site &site, bool isForced) const;
  void decide(const Site &site, const Choice &choice);
  LogicalResult select(const Sites &sites);

  ModuleOp module;
  const Host &host;
  const ModuleOptions &options;
  Globs include, exclude, layerNames;
  SmallVector<Options::Layer, 0> layers;
  /// By the text of the options that come on top of the module's.
  std::map<std::string, Resolved> recipes;
  DenseSet<const Product *> obstructed;
  /// Of the entry at hand.
  int64_t numLayers = 0;
  bool hasHalfWidth = false, hasGradients = false;
};
} // namespace

llvm::Error Selector::readPatterns() {
  if (llvm::Error error =
          Globs::get(options.given, "include").moveInto(include))
    return error;
  if (llvm::Error error =
          Globs::get(options.given, "exclude").moveInto(exclude))
    return error;
  auto patterns = llvm::map_to_vector(
      layers, [](auto &layer) { return StringRef(layer.pattern); });
  return Globs::get("layers", patterns).moveInto(layerNames);
}

llvm::Expected<const Resolved &> Selector::resolve(const Options &inner) {
  std::string key = inner.str();
  if (auto known = recipes.find(key); known != recipes.end())
    return known->second;
  llvm::Expected<Recipe> recipe =
      Recipe::get(options.given.overriddenBy(inner));
  if (!recipe)
    return recipe.takeError();
  Devices devices = host.getDevices(module);
  for (StringRef axis : recipe->resolved.getList("amax-axes"))
    if (!llvm::is_contained(devices.meshAxes, axis))
      return makeError(
          "option 'amax-axes' names '{0}', but the mesh axes are: {1}", axis,
          devices.meshAxes.empty() ? "none"
                                   : llvm::join(devices.meshAxes, ", "));
  RecipeAttr attr = RecipeAttr::get(module.getContext(), recipe->resolved);
  return recipes.emplace(key, Resolved{std::move(*recipe), attr}).first->second;
}

llvm::Expected<Choice> Selector::choose(const Site &site, Operation *first) {
  // Backward products follow the scope of the forward one.
  Options scopes = getScopes(first);
  Choice choice;
  const Resolved *last = nullptr;
  auto matches = matchSlices(layerNames, site);
  for (auto [i, match] : llvm::enumerate(matches)) {
    if (i == 0 || match != matches[i - 1]) {
      Options own = match ? layers[*match].options : Options();
      auto resolved = resolve(scopes.overriddenBy(own));
      if (!resolved && match)
        return makeError("for '{0}' in option 'layers': {1}",
                         layers[*match].pattern,
                         toString(resolved.takeError()));
      if (!resolved)
        return resolved.takeError();
      last = &*resolved;
      choice.isForced |= own.getText("enabled") == "on";
    }
    choice.disabled.push_back(!last->recipe.enabled);
    if (!choice.resolved || !choice.resolved->recipe.enabled)
      choice.resolved = last;
    if (last->recipe.enabled && last->attr != choice.resolved->attr)
      return makeError(
          "option 'layers' gives '{0}' a recipe of its own, but all of '{1}' "
          "runs in one loop, whose layers can differ only in 'enabled'; give "
          "them one recipe, or unroll the loop in Python",
          site.getName(i), site.base);
  }
  return choice;
}

/// The recipe whose products take such blocks of a weight.
static StringRef findRecipe(BlockShape block) {
  if (block.cols == BlockShape::kWhole)
    return block.isPerTensor() ? "current" : "rowwise";
  return block.cols == 32 ? "mxfp8" : "blockwise";
}

/// Codes cannot change, so they choose the recipe where the two disagree.
llvm::Error Selector::fitRecipe(const StoredWeight &stored, Choice &choice) {
  const Recipe &recipe = choice.resolved->recipe;
  choice.isStored = true;
  StringRef wanted = findRecipe(stored.block);
  if (!stored.op || !recipe.enabled || recipe.weightOnly ||
      wanted == findRecipe(recipe[TensorRole::Weight].block))
    return llvm::Error::success();
  Options fitted;
  cantFail(fitted.set("recipe", wanted));
  for (const auto &[name, value] : recipe.resolved)
    if (StringRef(name).starts_with("keep-"))
      cantFail(fitted.set(name, value));
  llvm::Expected<const Resolved &> resolved = resolve(fitted);
  if (resolved)
    choice.resolved = &*resolved;
  return resolved.takeError();
}

/// Why options keep the site wide; empty if they do not. Notes the slices that
/// they keep.
std::string Selector::findWish(const Site &site, const Choice &choice) {
  const Recipe &recipe = choice.resolved->recipe;
  BitVector excluded = findMatched(exclude, site),
            leftOut = findMatched(include, site), wide = choice.disabled;
  include.empty() ? leftOut.reset() : leftOut.flip();
  (wide |= excluded) |= leftOut;
  for (auto [i, layer] : llvm::enumerate(site.layers))
    if (layer < options.keepFirst || layer >= numLayers - options.keepLast)
      wide.set(i);

  if (!recipe.enabled)
    return "FP8 is not enabled here";
  if (site.isAttention() && !recipe.dpa)
    return "it is attention, and dpa is off";
  if (excluded.all())
    return "exclude matches it";
  if (leftOut.all())
    return "include does not match it";
  if (wide.all())
    return "keep-first or keep-last keeps its layer";
  if (recipe.keepEval && !hasGradients && !recipe.calibrate)
    return "keep-eval is on, and the graph has no gradients";
  if (wide.any())
    site.op.setWideSlices(llvm::to_vector_of<int64_t>(wide.set_bits()));
  return "";
}

std::string Selector::findObstacle(const Site &site, bool isForced) const {
  int64_t least = options.minSize;
  if (!site.isAttention() && std::min(site.k, site.n) < least)
    return llvm::formatv("the weight is {0} by {1}, below min-size={2}", site.k,
                         site.n, least);
  if (isForced)
    return "";
  if (site.getFirst().dot.isPrecise)
    return "the model asks for the highest precision here; include overrides "
           "that";
  // PyTorch's autocast leaves grouped products in f32, by no choice of a model.
  if (hasHalfWidth && !site.isAttention() && !isHalfWidth(site) &&
      !site.getFirst().dot.groups)
    return "the model keeps it wider than its 16-bit products; include "
           "overrides that";
  return "";
}

void Selector::decide(const Site &site, const Choice &choice) {
  // Beside include, a site is either named or left out already.
  bool isForced = choice.isForced || !include.empty();
  StringRef kind = stringifySiteKind(site.kind);
  bool isSpared = !isForced && !choice.isStored;
  bool isKeptKind = isSpared && llvm::is_contained(options.keepLayers, kind);
  std::string reason = findWish(site, choice);
  if (reason.empty() && !(reason = findObstacle(site, isForced)).empty() &&
      !isKeptKind)
    obstructed.insert_range(site.products);
  if (options.gpu && reason.empty() && isSpared)
    reason = findSlowdown(site, choice.resolved->recipe, *options.gpu, host,
                          options);
  if (reason.empty() && isKeptKind) {
    reason =
        ("keep-layers keeps each " + kind + "; include overrides that").str();
    site.op.setKept(true);
  }
  site.op.setRecipeAttr(choice.resolved->attr);
  if (!reason.empty())
    site.op.setReason(StringRef(reason));
  else if (site.isAttention() &&
           llvm::sys::Process::GetEnv("NVTE_FP8_DPA_BWD") == "0")
    site.op.setWideBackward("NVTE_FP8_DPA_BWD is 0");
  else if (site.isAttention() && options.gpu && isSpared &&
           !(reason = findSlowBackward(site, *options.gpu, host, options))
                .empty())
    site.op.setWideBackward(StringRef(reason));
}

static LogicalResult refuse(Operation *op, llvm::Error error) {
  return emitError(op->getLoc(), toString(std::move(error)));
}

Site fp8::standIn(const Product &product) {
  Site site;
  for (auto [names, list] : {std::pair(&site.aliases, product.aliases),
                             std::pair(&site.qualified, product.qualified)})
    for (Attribute name : list ? list.getValue() : ArrayRef<Attribute>())
      if (auto text = dyn_cast<StringAttr>(name))
        names->push_back(text.str());
  site.base = site.aliases.empty() ? "" : site.aliases.front();
  site.positions.emplace_back();
  return site;
}

LogicalResult Selector::select(const Sites &sites) {
  auto own = llvm::make_filter_range(
      sites.sites, [](const Site &site) { return !site.products.empty(); });
  numLayers = 0;
  hasHalfWidth = false;
  hasGradients = sites.hasGradients;
  for (const Site &site : own) {
    for (int64_t layer : site.layers)
      numLayers = std::max(numLayers, layer + 1);
    hasHalfWidth |= !site.isAttention() && isHalfWidth(site);
  }
  for (const Site &site : own) {
    Operation *op = site.getFirst().dot.op;
    llvm::Expected<Choice> choice = choose(site, op);
    if (!choice)
      return refuse(op, choice.takeError());
    if (auto stored = StoredWeight::find(site.getFirst(), host))
      if (llvm::Error error = fitRecipe(*stored, *choice))
        return refuse(op, std::move(error));
    decide(site, *choice);
  }
  for (const Product &product : sites.products) {
    if (!product.aliases)
      continue;
    Site site = standIn(product);
    llvm::Expected<Choice> choice = choose(site, product.dot.op);
    if (!choice)
      return refuse(product.dot.op, choice.takeError());
    if (findWish(site, *choice).empty())
      obstructed.insert(&product);
  }
  return success();
}

/// The names of each weight in the other parts of a step.
static std::vector<SmallVector<std::string>> listOtherWeights(ModuleOp module) {
  std::vector<SmallVector<std::string>> weights;
  auto paths = module->getAttrOfType<ArrayAttr>(kOtherWeightsAttr);
  auto others = module->getAttrOfType<DictionaryAttr>(kWeightNamesAttr);
  for (Attribute each : paths ? paths.getValue() : ArrayRef<Attribute>()) {
    auto path = dyn_cast<StringAttr>(each);
    if (!path)
      continue;
    weights.push_back({path.str()});
    if (auto names = others ? others.getAs<ArrayAttr>(path) : nullptr)
      for (Attribute name : names)
        if (auto text = dyn_cast<StringAttr>(name))
          weights.back().push_back(text.str());
  }
  return weights;
}

FailureOr<DenseSet<const Product *>> Selector::run(const Entries &entries) {
  func::FuncOp entry = entries.front().function;
  if (llvm::Error error = readPatterns())
    return refuse(entry, std::move(error));
  auto outermost = resolve(getScopes(entry));
  if (!outermost)
    return refuse(entry, outermost.takeError());
  for (const EntrySites &each : entries)
    if (failed(select(each.sites)))
      return failure();
  for (Globs *globs : {&include, &exclude, &layerNames}) {
    // A pattern may be meant for another part of the model.
    if (!globs->empty())
      for (ArrayRef<std::string> names : listOtherWeights(module))
        globs->match(names, {});
    if (llvm::Error error = globs->checkAllMatched("site"))
      return refuse(entry, std::move(error));
  }

  Options stored = options.given.only(OptionGroup::Module)
                       .overriddenBy(outermost->recipe.resolved);
  if (options.stats)
    cantFail(stored.set("stats", "on"));
  if (std::optional<Gpu> gpu = options.gpu)
    cantFail(stored.set("gpu", gpu->getName()));
  Selection::writeOptions(module, stored);
  return std::move(obstructed);
}

FailureOr<DenseSet<const Product *>>
fp8::selectSites(const Entries &entries, const Host &host,
                 const ModuleOptions &options) {
  auto module = cast<ModuleOp>(entries.front().function->getParentOp());
  return Selector(module, host, options).run(entries);
}
