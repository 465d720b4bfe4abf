// Dialects that hold a whole model, but that no host reads.

#ifndef FP8_HOST_FOREIGN_H
#define FP8_HOST_FOREIGN_H

#include "llvm/ADT/StringRef.h"

namespace mlir::fp8 {

/// For an op of such a dialect, what the module holds and the command that
/// converts it. Empty for any other op.
std::string describeForeignOp(llvm::StringRef name);

} // namespace mlir::fp8

#endif // FP8_HOST_FOREIGN_H
