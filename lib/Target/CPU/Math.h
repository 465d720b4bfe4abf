// Transcendental functions as inline vector code: a kernel links no library.

#ifndef FP8_LIB_TARGET_CPU_MATH_H
#define FP8_LIB_TARGET_CPU_MATH_H

#include "Isa.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fp8::cpu {

/// Expands the math ops of kernels into arith ops, and into those math ops that
/// LLVM compiles to instructions of `isa`.
void populateMathExpansions(RewritePatternSet &patterns, const Isa &isa);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_MATH_H
