// A kernel at its sizes, and the source of each plan that can run it.

#ifndef FP8_TARGET_TRITON_PROBLEM_H
#define FP8_TARGET_TRITON_PROBLEM_H

#include "Plan.h"
#include "fp8/Support/Tuning.h"

namespace mlir::fp8::triton {

struct Candidate {
  Plan plan;
  /// The form, and a hash of the source.
  std::string entry;
  std::string source;
  /// The fields of the image that are known before compiling.
  llvm::json::Object launch;
  /// The buffers that are passed as tensor descriptors.
  SmallVector<unsigned> described;
};

struct Problem {
  /// `kernel` as a module of its own, with none of the model's names.
  static std::string isolate(KernelOp kernel);
  /// Fails after a diagnostic.
  static FailureOr<Problem> get(KernelOp kernel, std::string module,
                                const Gpu &architecture, const Tuning &tuning,
                                bool mayPersist);

  KernelOp kernel;
  KernelSignature signature;
  std::string module;
  /// A hash of the module and the target.
  std::string key;
  /// The names of all plans.
  std::vector<std::string> plans;
  /// The plan that the tuning file names, or empty.
  std::string tuned;
  /// In the order in which they are tried.
  std::vector<Candidate> candidates;
};

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_PROBLEM_H
