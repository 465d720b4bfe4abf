#ifndef FP8_SUPPORT_LINKER_H
#define FP8_SUPPORT_LINKER_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

namespace mlir::fp8 {

/// Links `inputs`, which are files and flags for ld.lld, into `library`.
llvm::Error linkSharedObject(ArrayRef<StringRef> inputs, StringRef library);

} // namespace mlir::fp8

#endif // FP8_SUPPORT_LINKER_H
