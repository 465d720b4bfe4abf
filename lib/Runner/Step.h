// A module that is compiled into this process.

#ifndef FP8_LIB_RUNNER_STEP_H
#define FP8_LIB_RUNNER_STEP_H

#include "fp8/Runner/Array.h"
#include "fp8rt/report.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace mlir::fp8::runner {

/// An argument or a result.
struct Parameter {
  bool accepts(const ArrayView &array) const;
  std::string describe() const { return ArrayView{type, shape, {}}.describe(); }

  StringRef name;
  const ElementType *type;
  /// A dynamic size is -1.
  ArrayRef<int64_t> shape;
};

/// Finds a parameter by its name or its index. `kind` is for the message.
llvm::Expected<size_t> findParameter(ArrayRef<Parameter> parameters,
                                     StringRef key, StringRef kind);

llvm::Error toError(Fp8Status *status);
/// Calls a function of the runtime that writes text.
llvm::Expected<std::string> takeText(function_ref<Fp8Status *(char **)> write);

class Step {
public:
  static llvm::Expected<std::unique_ptr<Step>>
  compile(MLIRContext &context, StringRef path, StringRef entry);
  ~Step();

  /// `inputs` may be among `values`.
  llvm::Error run(ArrayRef<ArrayView> inputs);
  Fp8State *getState() { return fp8StepGetState(handle); }
  llvm::Expected<std::string> getReport() const {
    return takeText(
        [&](char **text) { return fp8StepGetReport(handle, text); });
  }

  SmallVector<Parameter> arguments, results;
  bool hasStats = false;
  /// The results of the last run.
  SmallVector<ArrayView> values;

private:
  struct Code;
  Step();

  std::unique_ptr<Code> code;
  Fp8Step *handle = nullptr;
};

} // namespace mlir::fp8::runner

#endif // FP8_LIB_RUNNER_STEP_H
