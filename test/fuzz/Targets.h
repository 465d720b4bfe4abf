// Each target takes any bytes. It may refuse them, but must not crash or hang.

#ifndef FP8_TEST_FUZZ_TARGETS_H
#define FP8_TEST_FUZZ_TARGETS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::fp8::fuzz {

// Each returns whether the input was accepted.
bool fuzzConfig(StringRef bytes);
bool fuzzOptions(StringRef bytes);
bool fuzzModuleText(StringRef bytes);
bool fuzzStableHLO(StringRef bytes);
bool fuzzNpy(StringRef bytes);
bool fuzzSafetensors(StringRef bytes);
bool fuzzTuning(StringRef bytes);
bool fuzzState(StringRef bytes);
bool fuzzLayout(StringRef bytes);
bool fuzzReport(StringRef bytes);
bool fuzzKernel(StringRef bytes);

/// The path of a file that holds `bytes`, until the next call.
std::string asFile(StringRef bytes);
/// Aborts unless a property that all inputs must have holds.
void require(bool holds, const char *property);

} // namespace mlir::fp8::fuzz

#endif // FP8_TEST_FUZZ_TARGETS_H
