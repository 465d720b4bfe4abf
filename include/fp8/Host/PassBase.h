// What all passes share: the host, and the one list of options.

#ifndef FP8_HOST_PASSBASE_H
#define FP8_HOST_PASSBASE_H

#include "fp8/Host/Entries.h"
#include "fp8/Support/ModuleOptions.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fp8::impl {

struct HostAnalysis {
  explicit HostAnalysis(Operation *module)
      : host(Host::get(cast<ModuleOp>(module))) {}
  const Host *host;
};

/// Gives a pass the module's host. The getters fail the pass and return nothing
/// after a diagnostic.
template <typename Base>
class WithHost : public Base {
public:
  using Base::Base;

protected:
  const Host *getHost() {
    // Our passes build only well-formed ops, so one check serves them all.
    this->template markAnalysesPreserved<HostAnalysis>();
    const Host *host = this->template getAnalysis<HostAnalysis>().host;
    if (!host)
      this->signalPassFailure();
    return host;
  }

  func::FuncOp getEntry() {
    func::FuncOp entry = getHost() ? findEntry(this->getOperation()) : nullptr;
    if (!entry)
      this->signalPassFailure();
    return entry;
  }

  SmallVector<func::FuncOp, 1> getEntries() {
    SmallVector<func::FuncOp, 1> entries;
    if (getHost())
      entries = findEntries(this->getOperation());
    if (entries.empty())
      this->signalPassFailure();
    return entries;
  }
};

/// Also gives a pass the options of the one list, in place of a list of its
/// own.
template <typename Base>
class WithOptions : public WithHost<Base> {
public:
  using WithHost<Base>::WithHost;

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
    options = ModuleOptions(std::move(*parsed));
    return success();
  }

protected:
  ModuleOptions options;
};

} // namespace mlir::fp8::impl

#endif // FP8_HOST_PASSBASE_H
