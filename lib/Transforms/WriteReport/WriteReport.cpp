// module attributes {fp8.findings = {gemms = [{site = "w", ...}], ...}}
//   ->
// module attributes {fp8.report = "{\22gemms\22: ...}", fp8.version = 1, ...}

#include "Merge.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Report/Page.h"
#include "fp8/Support/System.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_WRITEREPORT
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// What an earlier run has written, with all findings since. Nothing if neither
/// is there.
static std::optional<llvm::json::Object> takeReport(ModuleOp module) {
  std::optional<llvm::json::Object> report;
  if (auto text = module->getAttrOfType<StringAttr>(kReportAttr))
    if (auto earlier = llvm::expectedToOptional(llvm::json::parse(text));
        earlier && earlier->getAsObject())
      report = std::move(*earlier->getAsObject());
  if (auto findings = dyn_cast_if_present<DictionaryAttr>(
          module->removeAttr(kFindingsAttr)))
    mergeFindings(report ? *report : report.emplace(), findings);
  return report;
}

/// Adds what depends on the target.
static void complete(llvm::json::Object &report, const ModuleOptions &options) {
  llvm::json::Object *recipe = report.getObject("recipe");
  if (!recipe)
    return;
  StringRef target = options.target->name;
  (*recipe)["target"] = target.str();
  // These choose layers too, so the recipe would not read back without them.
  if (options.given.getText("gpu", target) != target)
    (*recipe)["gpu"] = options.given.getText("gpu").str();
  if (options.keepSlow)
    (*recipe)["keep-slow"] = true;
}

/// What would run the emulated products natively.
static StringRef advise(const llvm::json::Object &recipe, Gpu gpu) {
  if (!gpu.hasFp8())
    return "";
  if (llvm::any_of(recipe, [](const auto &option) {
        std::optional<StringRef> value = option.second.getAsString();
        return StringRef(option.first).ends_with("format") &&
               llvm::is_contained(llvm::split(getFormatChoices(), '|'),
                                  value) &&
               !getInfo(chooseFormat(*value, false)).isNative();
      }))
    return ". The formats e4m3 and hybrid have one";
  if (gpu.hasKernels && recipe.getString("target") == "portable" &&
      (recipe.getString("recipe") == "blockwise" || gpu.hasMx()))
    return ". With Triton installed, target=auto has one";
  return ". The recipes current, delayed and rowwise have one";
}

/// The one sentence about products that a GPU runs with no instruction for
/// their recipe; empty if there are none.
static std::string describeEmulation(const llvm::json::Object &report,
                                     Gpu gpu) {
  int64_t count = 0, converted = 0;
  bool isPartitioned = true;
  if (const llvm::json::Array *gemms = report.getArray("gemms")) {
    for (const llvm::json::Value &entry : *gemms) {
      const llvm::json::Object *gemm = entry.getAsObject();
      converted += gemm && gemm->getBoolean("converted") == true;
      if (gemm && gemm->get("emulated")) {
        ++count;
        isPartitioned &= gemm->get("partitioned") != nullptr;
      }
    }
  }
  if (count == 0)
    return "";
  const llvm::json::Object *recipe = report.getObject("recipe");
  return llvm::formatv(
      "{0} of {1} converted products are emulated, and slower than in BF16: on "
      "{2}{3}, "
      "this target has no FP8 product for their formats and scales{4}",
      count, converted, gpu.getName(),
      isPartitioned ? " under automatic sharding" : "",
      recipe ? advise(*recipe, gpu) : "");
}

namespace {
struct WriteReport final
    : fp8::impl::WithOptions<fp8::impl::WriteReportBase<WriteReport>> {
  using WithOptions::WithOptions;

  llvm::Error run(ModuleOp module) {
    std::optional<llvm::json::Object> report = takeReport(module);
    if (!report)
      return makeError("the module has no report: run fp8-apply-recipe first");
    const TargetInfo &target = *options.target;
    complete(*report, options);
    std::optional<Gpu> gpu = options.gpu;
    llvm::json::Array *notes = report->getArray("notes");
    if (std::string note = gpu ? describeEmulation(*report, *gpu) : "";
        notes && !note.empty()) {
      emitWarning(module.getLoc(), note);
      notes->push_back(std::move(note));
    }
    Builder b(module);
    auto store = [&](StringRef name, const llvm::json::Value &value) {
      module->setAttr(name, b.getStringAttr(llvm::formatv("{0}", value)));
    };
    for (StringRef name : {kStateLayoutAttr, kStatsLayoutAttr, kPackingAttr})
      if (auto fields = module->getAttrOfType<DictionaryAttr>(name))
        store(name, toJSON(fields));
    llvm::json::Value whole(std::move(*report));
    store(kReportAttr, whole);
    if (target.isLowered()) {
      module->setAttr(kVersionAttr, b.getI32IntegerAttr(1));
      module->setAttr(kTargetAttr, b.getStringAttr(target.name));
    }
    StringRef path = options.report;
    if (path.empty())
      return llvm::Error::success();
    std::string text = llvm::formatv("{0:2}\n", whole);
    std::optional<std::string> contents =
        path.ends_with_insensitive(".json") ? text : report::renderPage(text);
    return contents ? HeldOutputs::add(path, *contents)
                    : makeError("the module's report is damaged");
  }

  void runOnOperation() override {
    if (llvm::Error error = run(getOperation())) {
      emitError(getOperation().getLoc(), toString(std::move(error)));
      signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};
} // namespace
