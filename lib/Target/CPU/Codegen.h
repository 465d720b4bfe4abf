// From the emitted MLIR to a shared object.

#ifndef FP8_LIB_TARGET_CPU_CODEGEN_H
#define FP8_LIB_TARGET_CPU_CODEGEN_H

#include "Isa.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fp8::cpu {

/// Converts arith, math, vector, scf and func ops to the LLVM dialect.
LogicalResult lowerToLLVMDialect(ModuleOp module, const Isa &isa);

/// Compiles and links a lowered module, and returns the file's bytes. Unless
/// `dumpPrefix` is empty, also writes its LLVM IR and assembly there, as `.ll`
/// and `.s`. Several threads may call this at once.
llvm::Expected<std::string> buildSharedObject(ModuleOp module, const Isa &isa,
                                              StringRef dumpPrefix);

/// The architecture that the code is for, as `uname -m` names it.
std::string getArchitecture();

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_CODEGEN_H
