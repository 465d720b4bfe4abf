#include "Selection.h"
#include "Cost.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Support/Glob.h"
#include "fp8/Support/System.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

Gemm fp8::getGemm(const Product &product) {
  if (product.site->isAttention)
    return std::max(product.parts[0], product.parts[1]) >= AttentionTensor::DO
               ? Gemm::Dgrad
               : Gemm::Fprop;
  return product.role == Role::Fprop   ? Gemm::Fprop
         : product.role == Role::Dgrad ? Gemm::Dgrad
                                       : Gemm::Wgrad;
}

static bool isHalfWidth(const Site &site) {
  const Contraction &dot = site.getFirst().dot;
  return llvm::any_of(dot.op->getOperands(), [](Value operand) {
    return isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(operand));
  });
}

/// Which slices of a site the patterns match. A site with no slices has one.
static BitVector matchSlices(Globs &globs, const Site &site) {
  auto matchWith = [&](const std::string &suffix) {
    SmallVector<std::string, 2> names{site.base}, qualified = site.qualified;
    names.append(site.aliases);
    for (std::string &name : llvm::concat<std::string>(names, qualified))
      name += suffix;
    return globs.match(names, qualified);
  };
  BitVector matches(site.positions.size(), matchWith(""));
  for (auto [i, position] : llvm::enumerate(site.positions))
    if (!globs.empty() && matchWith(Site::getSuffix(position)))
      matches.set(i);
  return matches;
}

namespace {
class Selector {
public:
  Selector(const Sites &sites, const Devices &devices, const Options &options,
           Globs include, Globs exclude, Selection &selection)
      : sites(sites), devices(devices), options(options),
        include(std::move(include)), exclude(std::move(exclude)),
        selection(selection),
        keptLayers(findKeptLayers(sites, options.getInteger("keep-first", 0),
                                  options.getInteger("keep-last", 0))),
        hasHalfWidth(llvm::any_of(sites.sites, [](const Site &site) {
          return !site.products.empty() && !site.isAttention &&
                 isHalfWidth(site);
        })) {}

  LogicalResult run(func::FuncOp entry, const Host &host);

private:
  const Recipe *getRecipe(Operation *op);
  llvm::Error checkDevices(const Recipe &recipe) const;
  Decision decideSite(const Site &site, const Recipe &recipe);
  std::string findSiteObstacle(const Site &site) const;
  Decision decideProduct(const Product &product, Decision decision) const;

  const Sites &sites;
  const Devices &devices;
  const Options &options;
  Globs include, exclude;
  Selection &selection;
  DenseMap<const Site *, BitVector> keptLayers;
  bool hasHalfWidth;
};
} // namespace

llvm::Error Selector::checkDevices(const Recipe &recipe) const {
  for (StringRef axis : recipe.resolved.getList("amax-axes"))
    if (!llvm::is_contained(devices.meshAxes, axis))
      return makeError(
          "option 'amax-axes' names '{0}', but the mesh axes are: {1}", axis,
          devices.meshAxes.empty() ? "none"
                                   : llvm::join(devices.meshAxes, ", "));
  return llvm::Error::success();
}

/// Returns null after a diagnostic.
const Recipe *Selector::getRecipe(Operation *op) {
  Options merged;
  for (Operation *scope = op; scope; scope = scope->getParentOp())
    if (auto attr = scope->getAttrOfType<RecipeAttr>(RecipeAttr::kAttrName))
      merged = attr.getOptions().overriddenBy(merged);
  merged = options.overriddenBy(merged);
  std::string key = merged.str();
  if (auto known = selection.recipes.find(key);
      known != selection.recipes.end())
    return &known->second;

  llvm::Expected<Recipe> recipe = Recipe::get(merged);
  if (llvm::Error error = recipe ? checkDevices(*recipe) : recipe.takeError()) {
    emitError(op->getLoc(), toString(std::move(error)));
    return nullptr;
  }
  return &selection.recipes.emplace(key, std::move(*recipe)).first->second;
}

std::string Selector::findSiteObstacle(const Site &site) const {
  int64_t least = options.getInteger("min-size", 16);
  if (!site.isAttention && std::min(site.k, site.n) < least)
    return llvm::formatv("the weight is {0} by {1}, below min-size={2}", site.k,
                         site.n, least);
  if (!include.empty())
    return "";
  if (site.getFirst().dot.isPrecise)
    return "the model asks for the highest precision here; include overrides "
           "that";
  if (hasHalfWidth && !site.isAttention && !isHalfWidth(site))
    return "the model keeps it wider than its 16-bit products; include "
           "overrides that";
  return "";
}

Decision Selector::decideSite(const Site &site, const Recipe &recipe) {
  Decision decision;
  decision.recipe = &recipe;
  BitVector excluded = matchSlices(exclude, site),
            leftOut = matchSlices(include, site),
            layers = keptLayers.lookup(&site);
  include.empty() ? leftOut.reset() : leftOut.flip();
  decision.keptSlices = excluded;
  (decision.keptSlices |= leftOut) |= layers;

  if (!recipe.enabled)
    decision.reason = "FP8 is not enabled here";
  else if (site.isAttention && !recipe.dpa)
    decision.reason = "it is attention, and dpa is off";
  else if (excluded.all())
    decision.reason = "exclude matches it";
  else if (leftOut.all())
    decision.reason = "include does not match it";
  else if (decision.keptSlices.all())
    decision.reason = "keep-first or keep-last keeps its layer";
  else if (recipe.keepEval && !sites.hasGradients && !recipe.calibrate)
    decision.reason = "keep-eval is on, and the graph has no gradients";
  decision.isWanted = !decision.reason.empty();
  if (!decision.isWanted)
    decision.reason = findSiteObstacle(site);
  if (decision.keptSlices.none())
    decision.keptSlices.clear();
  return decision;
}

static std::string findProductObstacle(const Product &product,
                                       const Decision &decision) {
  Operation *op = product.dot.op;
  for (Value value :
       {op->getOperand(0), op->getOperand(1), Value(op->getResult(0))})
    if (Type type = getElementTypeOrSelf(value);
        !isa<Float32Type, BFloat16Type, Float16Type>(type))
      return llvm::formatv("it has the type {0}, not f32, bf16 or f16", type);

  const Site &site = *product.site;
  if (!site.isAttention &&
      getSize(product.dot.getType(0), product.dot.batch[0]) != site.batch)
    return "its batch axes differ from those of its site's first product";
  bool isStateful =
      (*decision.recipe)[TensorRole::Input].isStateful() || site.isAttention;
  int64_t states = countSlices(product.slices) * site.batch;
  if (isStateful && (states < 1 || states > SlotAttr::kMaxCount))
    return llvm::formatv("it would need {0} scaling states", states);
  if ((isStateful || !decision.keptSlices.empty()) && !product.hasIndices())
    return "the layer that an iteration of its loop belongs to is unknown";
  return "";
}

Decision Selector::decideProduct(const Product &product,
                                 Decision decision) const {
  if (!decision.isConverted())
    return decision;
  const Recipe &recipe = *decision.recipe;
  Gemm gemm = getGemm(product);
  if (product.site->isAttention ? gemm != Gemm::Fprop && !recipe.dpaBackward
                                : recipe.keeps(gemm)) {
    decision.reason = product.site->isAttention ? "NVTE_FP8_DPA_BWD is 0"
                                                : "keep-gemms names it";
    decision.isWanted = true;
    return decision;
  }
  decision.reason = findProductObstacle(product, decision);
  if (decision.isConverted() && recipe.calibrate) {
    decision.reason = "calibrate is on, so it only records amax";
    decision.isWanted = decision.calibrates = true;
  }
  return decision;
}

/// A pattern may be meant for another part of the model.
static void matchOtherWeights(Globs &globs, Operation *module) {
  if (auto paths = module->getAttrOfType<ArrayAttr>(kOtherWeightsAttr))
    for (Attribute path : paths)
      if (auto text = dyn_cast<StringAttr>(path))
        globs.match(text.str(), {});
}

LogicalResult Selector::run(func::FuncOp entry, const Host &host) {
  if (!(selection.outermost = getRecipe(entry)))
    return failure();
  for (const Product &product : sites.products)
    selection.decisions[product.dot.op].reason = product.obstacle;
  for (const Site &site : sites.sites) {
    if (site.products.empty())
      continue;
    // Backward products follow the scope of the forward one.
    const Recipe *recipe = getRecipe(site.getFirst().dot.op);
    if (!recipe)
      return failure();
    Decision decision = decideSite(site, *recipe);
    if (std::optional<Gpu> gpu = Gpu::get(options);
        gpu && decision.isConverted() && include.empty()) {
      decision.reason = findSlowdown(site, *recipe, *gpu, host, options);
      decision.isWanted = !decision.isConverted();
    }
    for (const Product *product : site.products)
      selection.decisions[product->dot.op] = decideProduct(*product, decision);
  }
  for (Globs *globs : {&include, &exclude}) {
    matchOtherWeights(*globs, entry->getParentOp());
    if (llvm::Error error = globs->checkAllMatched("site"))
      return emitError(entry.getLoc(), toString(std::move(error)));
  }
  return success();
}

FailureOr<Selection> Selection::make(const Sites &sites, func::FuncOp entry,
                                     const Host &host, const Options &options) {
  SmallVector<Globs, 2> globs;
  for (StringRef name : {"include", "exclude"}) {
    llvm::Expected<Globs> parsed = Globs::get(options, name);
    if (!parsed)
      return emitError(entry.getLoc(), toString(parsed.takeError()));
    globs.push_back(std::move(*parsed));
  }
  Selection selection;
  Devices devices = host.getDevices(cast<ModuleOp>(entry->getParentOp()));
  if (failed(Selector(sites, devices, options, std::move(globs[0]),
                      std::move(globs[1]), selection)
                 .run(entry, host)))
    return failure();
  keepLayerKinds(selection, sites, entry, host, options);
  return selection;
}
