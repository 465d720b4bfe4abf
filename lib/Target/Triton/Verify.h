// Has each kernel earn trust on the card that will run it.

#ifndef FP8_TARGET_TRITON_VERIFY_H
#define FP8_TARGET_TRITON_VERIFY_H

#include "Problem.h"

namespace mlir::fp8::triton {

/// Sets the `fault` of each image that does not match the CPU's kernel for the
/// same body. A child process runs them, on the CUDA device with that number.
llvm::Error verifyOnCard(ArrayRef<Problem> problems,
                         MutableArrayRef<KernelImage> images, int64_t device);

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_VERIFY_H
