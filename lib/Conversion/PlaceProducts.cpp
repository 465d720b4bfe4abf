// %y = fp8.dot %a, %a_inv, %b, %b_inv
//   ->
// %sums = stablehlo.dot_general %a, %b {algorithm = <FP8>}   // cuBLASLt, bf16
// %y = %sums * %a_inv * %b_inv                                // in f32

#include "Cudnn.h"
#include "Libraries.h"
#include "fp8/Conversion/Passes.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Library.h"
#include "fp8/Support/Tuning.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_PLACEPRODUCTS
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct PlaceProducts final
    : fp8::impl::WithOptions<fp8::impl::PlaceProductsBase<PlaceProducts>> {
  using WithOptions::WithOptions;

  /// Each pad follows its codes at once, so that their cast can take it over.
  static void padDepth(DotOp dot, DenseMap<Value, Value> &padded) {
    int64_t depth = dot.getLhs().getType().getShape().back();
    bool isDynamic = ShapedType::isDynamic(depth);
    if (dot.getPadded() || dot.hasGroupedDepth() ||
        (!isDynamic && depth % PadOp::kMultiple == 0) ||
        BlockShape::get(dot.getLhsBlockAttr()).cols % PadOp::kMultiple != 0)
      return;
    OpBuilder b(dot);
    for (OpOperand *codes : {&dot.getLhsMutable(), &dot.getRhsMutable()}) {
      Value &longer = padded[codes->get()];
      if (!longer) {
        b.setInsertionPointAfterValue(codes->get());
        longer = PadOp::create(b, codes->get().getLoc(), codes->get());
      }
      codes->set(longer);
    }
    dot.setPadded(isDynamic);
  }

  /// The cast that makes the scales writes them so at no cost.
  static void putDepthFirst(DotOp dot) {
    if (getGranularity(dot) != Granularity::Block || dot.getDepthFirst() ||
        dot.getType().getShape().end()[-2] == 1)
      return;
    dot.setDepthFirst(true);
    OpBuilder b(dot);
    for (auto [scales, block] :
         {std::pair(&dot.getLhsScaleInvMutable(), dot.getLhsBlockAttr()),
          std::pair(&dot.getRhsScaleInvMutable(), dot.getRhsBlockAttr())}) {
      if (!dot.hasDepthFirst(block))
        continue;
      b.setInsertionPointAfterValue(scales->get());
      scales->set(b.createOrFold<TransposeOp>(dot.getLoc(), scales->get()));
    }
  }

  /// Our kernels take what cuDNN lacks.
  void placeAttention(const Host &host, Findings &findings) {
    if (!hasLibrary(host) || options.gemm == Multiplier::Kernel ||
        llvm::is_contained(options.libraryLacks, "attention"))
      return;
    Cudnn cudnn(*options.gpu, options.library == "torch");
    getOperation().walk([&](Operation *op) {
      if (!cudnn.has(op) || isa<KernelOp>(op->getParentOp()) ||
          op->use_empty() || host.isPartitioned(op))
        return;
      while (std::optional<int64_t> gemm = takeGemmMark(op))
        findings.setOfGemm(gemm, "library", "cuDNN");
      op->replaceAllUsesWith(cudnn.call(*host.makeBuilder(op), op));
      op->erase();
    });
  }

  static void padValues(AttentionOp op) {
    Value values = op.getV();
    int64_t length = typeOf(values).getDimSize(2);
    if (isa<KernelOp>(op->getParentOp()) || values.getDefiningOp<PadOp>() ||
        !findFormat(typeOf(values).getElementType()) ||
        (!ShapedType::isDynamic(length) && length % PadOp::kMultiple == 0))
      return;
    OpBuilder b(op);
    b.setInsertionPointAfterValue(values);
    op.getVMutable().assign(PadOp::create(b, values.getLoc(), values));
  }

  bool wantsLibrary(DotOp dot, const Tuning &tuning, bool hasKernels) const {
    StringRef granularity = fp8::getName(getGranularity(dot));
    if (llvm::is_contained(options.libraryLacks, granularity) ||
        llvm::is_contained(dot.getLhs().getType().getShape(), 0) ||
        llvm::is_contained(dot.getType().getShape(), 0))
      return false;
    if (options.gemm != Multiplier::Fastest)
      return options.gemm == Multiplier::Host || !hasKernels;
    // On an H100, our grouped product is faster than PyTorch's.
    return !hasKernels ||
           (!tuning.wins.contains(granularity) && !dot.getGroups());
  }

  void runOnOperation() override {
    std::optional<Gpu> gpu = options.gpu;
    const Host *host = gpu ? getHost() : nullptr;
    if (!host)
      return;
    ModuleOp module = getOperation();
    llvm::Expected<Tuning> tuning = Tuning::get(options);
    if (!tuning) {
      emitError(module.getLoc(), toString(tuning.takeError()));
      return signalPassFailure();
    }
    SmallVector<DotOp> dots;
    module.walk([&](DotOp dot) {
      if (!isa<KernelOp>(dot->getParentOp()) && !dot->use_empty() &&
          !dot.hasWideLhs())
        dots.push_back(dot);
    });

    std::unique_ptr<Library> library =
        Library::get(options.library, *gpu, *host, module);
    Findings findings(module);
    DenseMap<Value, Value> padded;
    bool hasKernels = options.target->isGpu();
    placeAttention(*host, findings);
    if (hasKernels)
      module.walk(padValues);
    for (DotOp dot : dots) {
      bool goesToLibrary = hasLibrary(*host) && hasLibraryFormats(dot, *gpu) &&
                           library->has(dot) &&
                           wantsLibrary(dot, *tuning, hasKernels);
      // Padding would move the edges of shards.
      if ((hasKernels || goesToLibrary) && !host->isPartitioned(dot))
        padDepth(dot, padded);
      if (hasKernels && !goesToLibrary && !host->isPartitioned(dot))
        putDepthFirst(dot);
      if (!goesToLibrary)
        continue;
      while (std::optional<int64_t> gemm = takeGemmMark(dot))
        findings.setOfGemm(gemm, "library", library->getName(dot));
      dot.replaceAllUsesWith(library->call(*host->makeBuilder(dot), dot));
      dot.erase();
    }
  }
};
} // namespace
