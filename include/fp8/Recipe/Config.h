// Recipe files: ours, and those that users already have.

#ifndef FP8_RECIPE_CONFIG_H
#define FP8_RECIPE_CONFIG_H

#include "fp8/Support/Options.h"

namespace mlir::fp8 {

/// The options that the file at `path` stands for, with the defaults of its
/// own source written out. An error names the file, the line and the cause.
llvm::Expected<Options> readConfig(StringRef path);

} // namespace mlir::fp8

#endif // FP8_RECIPE_CONFIG_H
