// %h = stablehlo.tanh %y
// %amax = fp8.amax %h
// %codes = fp8.quantize %h, %scale
//   ->
// %amax, %codes = fp8.kernel(%y, %scale) {
//   math.tanh, fp8.amax, fp8.quantize      // %h is never written to memory
// }

#include "Attention.h"
#include "Grouper.h"
#include "Partition.h"
#include "Parts.h"
#include "Traffic.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_FORMKERNELS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct FormKernels final
    : fp8::impl::WithOptions<fp8::impl::FormKernelsBase<FormKernels>> {
  using WithOptions::WithOptions;

  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    outlineAttention(getOperation(), *host);
    if (options.fuse && (options.gemm != Multiplier::Host || options.gpu))
      splitGates(getOperation(), *host);
    Partition partition(getOperation(), *host, options);
    llvm::SetVector<Block *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isa<AmaxOp, QuantizeOp, DotOp, UpdateScaleOp>(op) &&
          !isa<KernelOp>(op->getParentOp()))
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks) {
      // A kernel that only its unused casts define would have no form.
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
        if (isa_and_present<FP8Dialect>(op.getDialect()) &&
            isOpTriviallyDead(&op))
          op.erase();
      Graph graph(*block, *host, partition);
      Groups groups(graph);
      formGroups(groups, options);
      outline(groups);
    }
    takeParts(getOperation(), *host);
    partition.distribute();
    Findings findings(getOperation());
    partition.describe(findings);
    findings.set("kernels", countTraffic(getOperation(), *host));
  }
};
} // namespace
