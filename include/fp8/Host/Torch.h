#ifndef FP8_HOST_TORCH_H
#define FP8_HOST_TORCH_H

#include "llvm/ADT/StringRef.h"

namespace mlir::fp8 {

/// The advice for a module that is still in torch-mlir's own dialect.
constexpr llvm::StringLiteral kLowerTorch =
    "lower it with `torch-mlir-opt --torchdynamo-export-to-torch-backend-"
    "pipeline --torch-backend-to-linalg-on-tensors-backend-pipeline`";

} // namespace mlir::fp8

#endif // FP8_HOST_TORCH_H
