// From a linalg module to machine code that libfp8rt can step.

#ifndef FP8_LIB_RUNNER_LOWER_H
#define FP8_LIB_RUNNER_LOWER_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::fp8::runner {

/// The entry function's name after lowering, and the symbol of its Fp8StepCode.
constexpr StringLiteral kEntryName = "fp8_entry", kStepSymbol = "fp8_step";

struct Lowered {
  /// In the LLVM dialect.
  OwningOpRef<ModuleOp> module;
  /// The signature and the state layout, as JSON (docs/formats.md).
  std::string description;
  /// The bytes of the constants that `module` only declares. They stay in the
  /// MLIR context, since LLVM takes minutes and gigabytes over a model's
  /// weights.
  SmallVector<std::pair<StringRef, ArrayRef<char>>> constants;
};

/// Reads the file and lowers it. An empty `entry` means the module's own.
llvm::Expected<Lowered> lowerFile(MLIRContext &context, StringRef path,
                                  StringRef entry);

/// Gives the function the form that a step has, and returns its description.
FailureOr<std::string> prepareEntry(ModuleOp module, StringRef name);

/// Turns ml_program's globals into buffers. Upstream's bufferization of a store
/// loses the value if it has another use.
LogicalResult lowerVariables(ModuleOp module);
/// On buffers: fills `lowered.constants`.
LogicalResult takeConstants(Lowered &lowered);

/// On tensors: asserts what dynamic sizes and indices must satisfy, so that
/// inputs which do not fit each other cannot read beyond a buffer.
void addChecks(ModuleOp module);
/// On loops: makes a failed assertion end the step, and not the process.
void lowerAssertions(ModuleOp module);

/// On buffers: moves each linalg op into a function. Layers repeat, so most of
/// those are equal, and LLVM compiles a few small functions and not a huge one.
void outlineLinalgOps(ModuleOp module);

/// The optimized LLVM module, which exports only kStepSymbol. Null on failure.
std::unique_ptr<llvm::Module> translate(const Lowered &lowered,
                                        llvm::TargetMachine &machine,
                                        llvm::LLVMContext &context);

llvm::Error emitSharedLibrary(const Lowered &lowered, StringRef path);

} // namespace mlir::fp8::runner

#endif // FP8_LIB_RUNNER_LOWER_H
