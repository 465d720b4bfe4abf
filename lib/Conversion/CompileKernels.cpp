#include "fp8/Conversion/Passes.h"
#include "fp8/Dialect/FP8/IR/StoredReport.h"
#include "fp8/Target/Backend.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_COMPILEKERNELS
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// Tells the report which kernel runs each product.
static void nameKernels(ModuleOp module) {
  std::optional<llvm::json::Object> report = readReport(module);
  llvm::json::Array *gemms = report ? report->getArray("gemms") : nullptr;
  module.walk([&](Operation *op) {
    std::optional<int64_t> index = takeGemmMark(op);
    auto launch = dyn_cast<LaunchOp>(op);
    if (index && launch && gemms && size_t(*index) < gemms->size())
      if (llvm::json::Object *gemm = (*gemms)[*index].getAsObject())
        (*gemm)["kernel"] = launch.getEntry();
  });
  if (report)
    storeReport(module, std::move(*report));
}

namespace {
struct CompileKernels final
    : fp8::impl::WithOptions<fp8::impl::CompileKernelsBase<CompileKernels>> {
  using WithOptions::WithOptions;

  void getDependentDialects(DialectRegistry &registry) const override {
    WithOptions::getDependentDialects(registry);
    registerCPUDependencies(registry);
  }

  FailureOr<SmallVector<KernelImage>> compile(ArrayRef<KernelOp> kernels) {
    StringRef target = options.getText("target", "portable");
    if (target.starts_with("sm_"))
      return compileWithTriton(kernels, options);
    if (target == "cpu")
      return compileForCPU(kernels, options);
    return emitError(getOperation().getLoc())
           << "expected a target that has kernels, but got '" << target << "'";
  }

  void runOnOperation() override {
    SmallVector<KernelOp> kernels;
    getOperation().walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    if (kernels.empty())
      return nameKernels(getOperation());
    FailureOr<SmallVector<KernelImage>> images = compile(kernels);
    if (failed(images))
      return signalPassFailure();

    IRRewriter rewriter(&getContext());
    for (auto [kernel, image] : llvm::zip_equal(kernels, *images)) {
      rewriter.setInsertionPoint(kernel);
      auto launch = LaunchOp::create(
          rewriter, kernel.getLoc(), kernel.getResultTypes(), image.entry,
          kernel.getInputs(), options.getText("target"), image.text);
      launch->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
      rewriter.replaceOp(kernel, launch);
    }
    nameKernels(getOperation());
  }
};
} // namespace
