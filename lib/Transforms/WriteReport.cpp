#include "fp8/Support/System.h"
#include "fp8/Transforms/Passes.h"
#include "llvm/Support/JSON.h"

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
  llvm::json::Array *gemms = report.getArray("gemms"),
                    *notes = report.getArray("notes");
  if (!gemms || !notes || target == "dialect" || target == "portable")
    return;
  if (llvm::any_of(*gemms, [](const llvm::json::Value &gemm) {
        return gemm.getAsObject() && gemm.getAsObject()->get("partitioned");
      }))
    notes->push_back("products marked 'partitioned' use portable ops: XLA "
                     "cannot split a kernel "
                     "among devices. Inside shard_map, they would use kernels");
}

namespace {
struct WriteReport final
    : fp8::impl::WithOptions<fp8::impl::WriteReportBase<WriteReport>> {
  using WithOptions::WithOptions;

  llvm::Error run(ModuleOp module) {
    auto text = module->getAttrOfType<StringAttr>(kReportAttr);
    auto report =
        llvm::expectedToOptional(llvm::json::parse(text ? text.strref() : ""));
    if (!report || !report->getAsObject())
      return makeError("the module has no report: run fp8-apply-recipe first");
    StringRef target = options.getText("target", "portable");
    complete(*report->getAsObject(), target);

    Builder b(module);
    module->setAttr(kReportAttr,
                    b.getStringAttr(llvm::formatv("{0}", *report)));
    if (target != "dialect") {
      module->setAttr(kVersionAttr, b.getI32IntegerAttr(1));
      module->setAttr(kTargetAttr, b.getStringAttr(target));
    }
    if (!options.has("report"))
      return llvm::Error::success();
    return writeFile(options.getText("report"),
                     llvm::formatv("{0:2}\n", *report).str());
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
