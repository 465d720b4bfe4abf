#include "fp8/Dialect/FP8/IR/StoredReport.h"
#include "fp8/Report/Page.h"
#include "fp8/Support/System.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_WRITEREPORT
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// Adds what depends on the target.
static void complete(llvm::json::Object &report, StringRef target) {
  if (llvm::json::Object *recipe = report.getObject("recipe"))
    (*recipe)["target"] = target.str();
}

namespace {
struct WriteReport final
    : fp8::impl::WithOptions<fp8::impl::WriteReportBase<WriteReport>> {
  using WithOptions::WithOptions;

  llvm::Error run(ModuleOp module) {
    std::optional<llvm::json::Object> report = readReport(module);
    if (!report)
      return makeError("the module has no report: run fp8-apply-recipe first");
    StringRef target = options.getText("target", "portable");
    complete(*report, target);
    storeReport(module, *report);
    if (target != "dialect") {
      Builder b(module);
      module->setAttr(kVersionAttr, b.getI32IntegerAttr(1));
      module->setAttr(kTargetAttr, b.getStringAttr(target));
    }
    StringRef path = options.getText("report");
    if (path.empty())
      return llvm::Error::success();
    std::string text =
        llvm::formatv("{0:2}\n", llvm::json::Value(std::move(*report)));
    std::optional<std::string> contents =
        path.ends_with_insensitive(".json") ? text : report::renderPage(text);
    return contents ? writeFile(path, *contents)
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
