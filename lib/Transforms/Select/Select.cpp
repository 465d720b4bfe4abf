// fp8.site @s0 linear "up"
// fp8.site @s1 head "lm_head"
//   ->
// fp8.site @s0 linear "up" {recipe = #fp8.recipe<recipe = current, ...>}
// fp8.site @s1 head "lm_head" {reason = "keep-layers keeps each head", ...}

#include "../Residuals.h"
#include "Selector.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_SELECT
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// A module that has its selection, such as the output of target=dialect, goes
/// on with it. So an option that would have changed it is an error.
static LogicalResult refuseLateOptions(ModuleOp module,
                                       const Options &options) {
  Options earlier = Selection::readOptions(module).value_or(Options());
  if (!options.only(OptionGroup::Recipe).empty())
    return emitError(
        module.getLoc(),
        "the module has its recipe already, so it takes no recipe options");
  auto refuse = [&](StringRef name) {
    return emitError(module.getLoc())
           << "the module has its recipe already, so it is too late for "
           << name << "; start from the model's export";
  };
  if (options.getSwitch("stats") && !earlier.has("stats") &&
      !module->hasAttr(kStatsLayoutAttr))
    return refuse("stats");
  if (options.getSwitch("strict") && !earlier.getSwitch("strict"))
    return refuse("strict");
  for (StringRef name : {"entry", "weights", "include", "exclude", "layers",
                         "min-size", "keep-first", "keep-last", "keep-layers"})
    if (options.has(name) && options.getText(name) != earlier.getText(name))
      return refuse(name);
  return success();
}

static LogicalResult
checkStrictly(Sites &sites, ModuleOp module, const Host &host,
              const DenseSet<const Product *> &obstructed) {
  carryIndices(/*b=*/nullptr, host, sites);
  FailureOr<Selection> selection = Selection::read(sites, module, host);
  if (failed(selection))
    return failure();
  LogicalResult result = success();
  for (const Product &product : sites.products) {
    const Decision &decision = (*selection)[product];
    if (!decision.isObstructed && !obstructed.contains(&product))
      continue;
    InFlightDiagnostic error =
        emitError(product.dot.op->getLoc(), "strict is on, but ");
    if (product.site)
      error << "the " << stringifyRole(product.role) << " of '"
            << product.site->getName();
    else
      error << "a product of '" << standIn(product).base;
    result = error << "' stays in high precision: " << decision.reason
                   << ". Name it in exclude to allow that";
  }
  return result;
}

namespace {
struct Select final : fp8::impl::WithOptions<fp8::impl::SelectBase<Select>> {
  using WithOptions::WithOptions;

  LogicalResult run(ModuleOp module) {
    if (failed(checkIsNotCompiled(module)))
      return failure();
    llvm::Expected<Options> resolved = resolveOptions(options.given);
    if (!resolved)
      return emitError(module.getLoc(), toString(resolved.takeError()));
    if (isApplied(module) || module->hasAttr(kSelectionAttr))
      return refuseLateOptions(module, *resolved);
    auto functions = getEntries();
    if (functions.empty())
      return failure();
    const Host &host = *getHost();
    FailureOr<Entries> entries = readEntries(functions, host);
    if (failed(entries))
      return failure();
    if (!entries->front().sites.products.empty() && !Sites::areMarked(module))
      return emitError(module.getLoc(),
                       "the module has no sites: run fp8-mark-sites first");
    ModuleOptions typed(*resolved);
    auto obstructed = selectSites(*entries, host, typed);
    if (failed(obstructed))
      return failure();
    bool isRefused = false;
    if (typed.strict)
      for (EntrySites &entry : *entries)
        isRefused |=
            failed(checkStrictly(entry.sites, module, host, *obstructed));
    return failure(isRefused);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      return signalPassFailure();
    // Only checked attributes changed, so this spares a run of the verifier.
    markAllAnalysesPreserved();
  }
};
} // namespace
