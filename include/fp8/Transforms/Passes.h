// The passes. Passes.td says what each does.

#ifndef FP8_TRANSFORMS_PASSES_H
#define FP8_TRANSFORMS_PASSES_H

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fp8 {

class Host;

#define GEN_PASS_DECL
#include "fp8/Transforms/Passes.h.inc"

/// What fp8-remove-dead-code does, for one function.
void removeDeadCode(Operation *function, const Host &host);

/// Gives `op` the options of a scope around it, under its own.
void inheritRecipe(Operation *op, const Options &outer);

namespace impl {

/// Gives a pass the options of the one list, in place of a list of its own.
template <typename Base>
class WithOptions : public Base {
public:
  using Base::Base;

  LogicalResult
  initializeOptions(StringRef text,
                    function_ref<LogicalResult(const Twine &)> fail) override {
    // That is how a pass manager prints them.
    if (text.starts_with("options="))
      return Base::initializeOptions(text, fail);
    this->optionsText = text.str();
    if (llvm::Error error = Options::parse(text).takeError())
      return fail(toString(std::move(error)));
    return success();
  }

  LogicalResult initialize(MLIRContext *context) override {
    llvm::Expected<Options> parsed = Options::parse(this->optionsText);
    if (!parsed)
      return emitError(UnknownLoc::get(context), toString(parsed.takeError()));
    options = std::move(*parsed);
    return success();
  }

protected:
  Options options;
};

} // namespace impl
} // namespace mlir::fp8

#endif // FP8_TRANSFORMS_PASSES_H
