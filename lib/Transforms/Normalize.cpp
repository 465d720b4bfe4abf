// %y = linalg.matmul ins(%x, %w) outs(%bias)
//   ->
// %product = linalg.matmul ins(%x, %w) outs(%zeros)
// %y = linalg.generic ins(%product, %bias) { arith.addf }

#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_NORMALIZE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct Normalize final
    : fp8::impl::WithHost<fp8::impl::NormalizeBase<Normalize>> {
  void runOnOperation() override {
    if (const Host *host = getHost();
        host && failed(host->normalize(getOperation())))
      signalPassFailure();
  }
};
} // namespace
