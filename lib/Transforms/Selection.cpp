#include "Selection.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

LogicalResult fp8::checkIsNotCompiled(ModuleOp module) {
  if (!module->hasAttr(kVersionAttr))
    return success();
  return emitError(module.getLoc(),
                   "the module has been compiled by fp8-opt already; start "
                   "from the model's export");
}

Gemm fp8::getGemm(const Product &product) {
  if (product.site->isAttention())
    return std::max(product.parts[0], product.parts[1]) >= Operand::DO
               ? Gemm::Dgrad
               : Gemm::Fprop;
  return product.role == Role::Fprop   ? Gemm::Fprop
         : product.role == Role::Dgrad ? Gemm::Dgrad
                                       : Gemm::Wgrad;
}

static std::string findObstacle(const Product &product,
                                const Decision &decision) {
  Operation *op = product.dot.op;
  for (Value value :
       {op->getOperand(0), op->getOperand(1), Value(op->getResult(0))})
    if (Type type = getElementTypeOrSelf(value);
        !isa<Float32Type, BFloat16Type, Float16Type>(type))
      return llvm::formatv("it has the type {0}, not f32, bf16 or f16", type);

  const Site &site = *product.site;
  if (!site.isAttention() && product.dot.getBatchSize() != site.batch)
    return "its batch axes differ from those of its site's first product";
  bool isStateful =
      (*decision.recipe)[TensorRole::Input].isStateful() || site.isAttention();
  int64_t states = countSlices(product.slices) * site.batch;
  if (isStateful && (states < 1 || states > SlotAttr::kMaxCount))
    return llvm::formatv("it would need {0} scaling states", states);
  if ((isStateful || !decision.keptSlices.empty()) && !product.hasIndices())
    return "the layer that an iteration of its loop belongs to is unknown";
  return "";
}

/// A product takes blocks of one length along the axis that it sums.
static std::string findMisfit(const StoredWeight &stored,
                              const Product &product, const Recipe &recipe) {
  if (!stored.op)
    return "its weight arrives in FP8, in a form whose codes it cannot take";
  BlockShape wanted = recipe.get(getGemm(product), TensorRole::Weight).block;
  bool fits = stored.block.cols == wanted.cols &&
              stored.block.isLocal() == wanted.isLocal() &&
              stored.block.isPerTensor() == wanted.isPerTensor();
  return fits || recipe.weightOnly
             ? ""
             : "its weight arrives in FP8, with scales that do not run along "
               "the axis that it sums";
}

static Decision decide(const Product &product, const Recipe &recipe,
                       bool hasGradients, const Host &host) {
  const Site &site = *product.site;
  Decision decision;
  decision.recipe = &recipe;
  decision.stored = StoredWeight::find(product, host);
  if (auto slices = site.op.getWideSlices(); slices && !slices->empty()) {
    decision.keptSlices.resize(site.positions.size());
    for (int64_t slice : *slices)
      decision.keptSlices.set(slice);
  }

  Gemm gemm = getGemm(product);
  std::optional<StringRef> reason = site.op.getReason();
  if (reason && !site.op.getKept()) {
    decision.reason = *reason;
  } else if (!recipe.enabled) {
    decision.reason = "FP8 is not enabled here";
  } else if (site.isAttention() && gemm != Gemm::Fprop &&
             site.op.getWideBackward()) {
    decision.reason = *site.op.getWideBackward();
  } else if (!site.isAttention() && recipe.keeps(gemm)) {
    bool isNamed = gemm != Gemm::Wgrad || !recipe.weightOnly;
    decision.reason = isNamed ? "keep-gemms names it" : "weight-only is on";
  } else if (decision.stored &&
             !(decision.reason = findMisfit(*decision.stored, product, recipe))
                  .empty()) {
    // No one form of codes can serve both passes of every recipe.
    decision.isObstructed = gemm == Gemm::Fprop;
  } else if (!(decision.reason = findObstacle(product, decision)).empty()) {
    decision.isObstructed = !reason;
  } else if (recipe.calibrate) {
    decision.reason = "calibrate is on, so it only records amax";
    decision.calibrates = true;
  } else if (reason) {
    decision.reason = *reason;
    decision.isKeptKind = true;
    // Its scales are still trained. So a state fits whatever keep-layers is.
    decision.calibrates =
        hasGradients && recipe[TensorRole::Input].isStateful();
  }
  return decision;
}

std::optional<Options> Selection::readOptions(ModuleOp module) {
  auto stored = module->getAttrOfType<DictionaryAttr>(kSelectionAttr);
  if (!stored)
    return std::nullopt;
  // The dialect's verifier has checked them.
  Options options;
  for (NamedAttribute entry : stored)
    cantFail(options.set(entry.getName(), cast<StringAttr>(entry.getValue())));
  return options;
}

void Selection::writeOptions(ModuleOp module, const Options &options) {
  NamedAttrList stored;
  for (const auto &[name, value] : options)
    stored.append(name, StringAttr::get(module.getContext(), value));
  module->setAttr(kSelectionAttr, stored.getDictionary(module.getContext()));
}

FailureOr<Selection> Selection::read(const Sites &sites, ModuleOp module,
                                     const Host &host) {
  Selection selection;
  selection.options = ModuleOptions(readOptions(module).value_or(Options()));
  auto getRecipe = [&](RecipeAttr attr, Location loc) -> const Recipe * {
    auto known = selection.recipes.find(attr.getAsOpaquePointer());
    if (known != selection.recipes.end())
      return &known->second;
    llvm::Expected<Recipe> recipe =
        Recipe::get(selection.options.given.overriddenBy(
            attr ? attr.getOptions() : Options()));
    if (!recipe) {
      emitError(loc, toString(recipe.takeError()));
      return nullptr;
    }
    return &selection.recipes
                .emplace(attr.getAsOpaquePointer(), std::move(*recipe))
                .first->second;
  };
  if (!(selection.outermost = getRecipe(nullptr, module.getLoc())))
    return failure();
  for (const Product &product : sites.products) {
    Decision &decision = selection.decisions[product.dot.op];
    decision.reason = product.obstacle;
    if (!product.site)
      continue;
    SiteOp op = product.site->op;
    const Recipe *recipe = getRecipe(op.getRecipeAttr(), op.getLoc());
    if (!recipe)
      return failure();
    decision = decide(product, *recipe, sites.hasGradients, host);
  }
  return selection;
}

FailureOr<Entries> fp8::readEntries(ArrayRef<func::FuncOp> functions,
                                    const Host &host) {
  Entries entries;
  for (func::FuncOp function : functions) {
    FailureOr<Sites> sites = Sites::read(function, host);
    if (failed(sites))
      return failure();
    entries.emplace_back().function = function;
    entries.back().sites = std::move(*sites);
  }
  return entries;
}
