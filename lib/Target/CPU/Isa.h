// What the CPU back end knows about each instruction set.

#ifndef FP8_LIB_TARGET_CPU_ISA_H
#define FP8_LIB_TARGET_CPU_ISA_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::fp8::cpu {

struct Isa {
  /// The value of the option `cpu-isa`.
  StringLiteral name;
  /// LLVM's names for what the code needs, separated by commas.
  StringLiteral features;
  /// The f32 values in one register.
  int64_t lanes;

  /// Resolves `native` to the best set that this machine has.
  static llvm::Expected<const Isa &> find(StringRef name);

  SmallVector<StringRef> getFeatures() const;
  bool has(StringRef feature) const;
  bool hasMasks() const { return has("avx512bw"); }
  bool hasBf16Dot() const { return has("avx512bf16"); }
  bool hasFma() const;
  /// Whether f16 converts to and from f32 without a library call.
  bool hasF16() const;
};

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_ISA_H
