// The passes that make and arrange FP8 ops. Passes.td says what each does.

#ifndef FP8_TRANSFORMS_PASSES_H
#define FP8_TRANSFORMS_PASSES_H

#include "fp8/Host/PassBase.h"

namespace mlir::fp8 {

#define GEN_PASS_DECL
#include "fp8/Transforms/Passes.h.inc"

/// What fp8-remove-dead-code does, for one function.
void removeDeadCode(Operation *function, const Host &host);

/// Whether a recipe on `op` can reach a product.
bool takesRecipe(Operation *op, const Host &host);
/// Gives `op` the options of a scope around it, under its own.
void inheritRecipe(Operation *op, const Options &outer);

} // namespace mlir::fp8

#endif // FP8_TRANSFORMS_PASSES_H
