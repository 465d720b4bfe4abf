#include "fp8/Conversion/Passes.h"
#include "fp8/Target/Backend.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_COMPILEKERNELS
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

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
      return;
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
  }
};
} // namespace
