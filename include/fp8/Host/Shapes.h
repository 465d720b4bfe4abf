#ifndef FP8_HOST_SHAPES_H
#define FP8_HOST_SHAPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace mlir::fp8 {

/// Empty for a value that is no ranked tensor.
inline ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

} // namespace mlir::fp8

#endif // FP8_HOST_SHAPES_H
