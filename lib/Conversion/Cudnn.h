// Which passes of attention cuDNN takes, and in what form.

#ifndef FP8_LIB_CONVERSION_CUDNN_H
#define FP8_LIB_CONVERSION_CUDNN_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

class Cudnn {
public:
  Cudnn(Gpu gpu, bool isTorch) : gpu(gpu), isTorch(isTorch) {}

  bool has(Operation *op) const;
  /// Builds the results of an op that it has.
  SmallVector<Value> call(HostBuilder &b, Operation *op) const;

private:
  bool hasScores(Operation *op) const;
  bool hasForward(AttentionOp op) const;
  bool hasBackward(AttentionGradOp op) const;

  Gpu gpu;
  bool isTorch;
};

} // namespace mlir::fp8

#endif // FP8_LIB_CONVERSION_CUDNN_H
