// %codes = fp8.kernel(%x, %scale) { fp8.quantize }
//   ->
// %codes = fp8.launch "cast_1f"(%x, %scale) {image = "...", target = "cpu"}

#include "Dissolve.h"
#include "fp8/Conversion/Passes.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Target/Backend.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_COMPILEKERNELS
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

static std::optional<Format> findLackedFormat(KernelOp kernel,
                                              const TargetInfo &target) {
  std::optional<Format> lacked;
  kernel.walk([&](Operation *op) {
    for (Type type : op->getOperandTypes())
      if (auto format = findFormat(getElementTypeOrSelf(type));
          format && !target.takes(*format))
        lacked = format;
  });
  return lacked;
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
    const TargetInfo &target = *options.target;
    for (KernelOp kernel : kernels)
      if (std::optional<Format> format = findLackedFormat(kernel, target))
        return emitError(kernel.getLoc())
               << "target=" << target.name << " has no kernels for the format "
               << stringifyFormat(*format)
               << "; choose another format, or target=portable";
    if (target.isGpu()) {
      const Host *host = getHost();
      if (!host)
        return failure();
      Devices devices = host->getDevices(getOperation());
      ModuleOptions settings = options;
      settings.overlap =
          options.overlap.value_or(devices.partitions * devices.replicas > 1);
      return compileWithTriton(kernels, settings);
    }
    if (target.lowering == Lowering::CpuKernels)
      return compileForCPU(kernels, options);
    return emitError(getOperation().getLoc())
           << "expected a target that has kernels, but got '" << target.name
           << "'";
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
    Findings findings(getOperation());
    llvm::StringSet<> refused;
    for (auto [kernel, image] : llvm::zip_equal(kernels, *images)) {
      if (!image.fault.empty()) {
        if (refused.insert(image.entry).second) {
          std::string note = "the kernel " + image.entry + " " + image.fault +
                             ", so portable ops run in its place";
          emitWarning(kernel.getLoc(), note);
          findings.addNote(note);
        }
        const Host *host = getHost();
        if (!host)
          return;
        dissolve(kernel, *host);
        continue;
      }
      rewriter.setInsertionPoint(kernel);
      auto launch = LaunchOp::create(
          rewriter, kernel.getLoc(), kernel.getResultTypes(), image.entry,
          kernel.getInputs(), options.target->name, image.text);
      launch->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
      while (std::optional<int64_t> gemm = takeGemmMark(launch))
        findings.setOfGemm(gemm, "kernel", image.entry);
      rewriter.replaceOp(kernel, launch);
    }
  }
};
} // namespace
