// dot_general {mhlo.frontend_attributes = {fp8_scope_0 = "recipe=delayed",
//                                          fp8_scope_1 = "margin=1"}}
//   ->
// dot_general {fp8.recipe = #fp8.recipe<margin = 1, recipe = delayed>}

#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_READSCOPES
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

bool fp8::takesRecipe(Operation *op, const Host &host) {
  return isa<func::CallOp>(op) || host.getInlinable(op) ||
         op->getNumRegions() > 0 || host.getContraction(op);
}

void fp8::inheritRecipe(Operation *op, const Options &outer) {
  if (outer.empty())
    return;
  auto own = op->getAttrOfType<RecipeAttr>(RecipeAttr::kAttrName);
  op->setAttr(
      RecipeAttr::kAttrName,
      RecipeAttr::get(op->getContext(),
                      own ? outer.overriddenBy(own.getOptions()) : outer));
}

static llvm::Expected<Options> parseScopes(ArrayRef<std::string> scopes) {
  Options merged;
  for (const std::string &text : scopes) {
    llvm::Expected<Options> scope = Options::parse(text);
    if (!scope)
      return scope;
    for (const auto &entry : *scope)
      if (!scope->only(OptionGroup::Recipe).has(entry.first))
        return llvm::createStringError(
            "option '" + entry.first +
            "' concerns the whole module; give it to fp8opt.jit");
    merged = merged.overriddenBy(*scope);
  }
  return merged;
}

namespace {
struct ReadScopes final
    : fp8::impl::WithHost<fp8::impl::ReadScopesBase<ReadScopes>> {
  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    WalkResult result = getOperation().walk([&](Operation *op) -> WalkResult {
      SmallVector<std::string> scopes = host->takeScopes(op);
      if (scopes.empty() || !takesRecipe(op, *host))
        return success();
      llvm::Expected<Options> options = parseScopes(scopes);
      if (!options)
        return emitError(op->getLoc(), "in an autocast scope: ")
               << toString(options.takeError());
      inheritRecipe(op, *options);
      return success();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    // Only checked attributes changed, so this spares a run of the verifier.
    markAllAnalysesPreserved();
  }
};
} // namespace
