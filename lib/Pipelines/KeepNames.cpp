// Until sites are marked, a module's names are in its locations alone, and
// MLIR leaves those out of what it prints.

#include "fp8/Analysis/Sites.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Pipelines/Text.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;
using namespace mlir::fp8;

static bool hasNames(ModuleOp module) {
  auto isNamed = [](Value value) {
    return bool(value.getLoc()->findInstanceOf<NameLoc>());
  };
  return module
      .walk([&](Block *block) {
        bool found = llvm::any_of(block->getArguments(), isNamed);
        for (Operation &op : *block)
          found = found || llvm::any_of(op.getResults(), isNamed);
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
struct KeepNames final : PassWrapper<KeepNames, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KeepNames)

  void runOnOperation() override {
    markAllAnalysesPreserved();
    // MlirOptMain takes its printing flags from the command line alone.
    auto *flag = static_cast<llvm::cl::opt<bool> *>(
        llvm::cl::getRegisteredOptions().lookup("mlir-print-debuginfo"));
    auto module = dyn_cast<ModuleOp>(getOperation());
    if (module && flag && flag->getNumOccurrences() == 0)
      flag->setValue(!isApplied(module) && !Sites::areMarked(module) &&
                     hasNames(module));
  }
};
} // namespace

std::unique_ptr<Pass> fp8::createKeepNames() {
  return std::make_unique<KeepNames>();
}
