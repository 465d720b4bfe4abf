// Tells ops by their names, where a host has no kind for them.

#ifndef FP8_LIB_ANALYSIS_CALLS_H
#define FP8_LIB_ANALYSIS_CALLS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::fp8 {

/// Whether the name of `op`, or of what it calls, holds one of `words`.
inline bool isCalled(Operation *op, ArrayRef<StringRef> words) {
  std::string names = op->getName().stripDialect().str();
  for (StringRef key : {"call_target_name", "name", "fp8.op"})
    if (auto name = op->getAttrOfType<StringAttr>(key))
      names += " " + name.getValue().lower();
  return llvm::any_of(
      words, [&](StringRef word) { return StringRef(names).contains(word); });
}

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_CALLS_H
