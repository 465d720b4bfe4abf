// What fp8-opt and fp8-run do before they read their flags.

#ifndef FP8_TOOLS_TOOL_H
#define FP8_TOOLS_TOOL_H

#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Support/Config.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"
#include <csignal>

namespace mlir::fp8 {

class Tool {
public:
  Tool(int &argc, char **&argv, StringRef name)
      : name(name), init(argc, argv),
        crashMessage(name.str() +
                     " crashed; please report this, with the input\n") {
    llvm::setBugReportMsg(crashMessage.c_str());
    // LLVM takes a file past the size limit for a crash. Now its write fails.
    std::signal(SIGXFSZ, SIG_IGN);
    // So far only LLVM's own flags exist, and they would drown ours in --help.
    for (auto &entry : llvm::cl::getRegisteredOptions())
      if (!llvm::is_contained({"help", "help-hidden", "version"}, entry.first))
        entry.second->setHiddenFlag(llvm::cl::ReallyHidden);
    llvm::cl::SetVersionPrinter(
        [name](raw_ostream &os) { os << name << " " FP8_VERSION "\n"; });

#ifndef FP8_PIPELINE_ONLY
    registerAllDialects(registry);
    registerAllExtensions(registry);
    registerAllPasses();
#endif
    registerDialects(registry);
    registerPasses();
  }

  int fail(llvm::Error error) const {
    llvm::outs().flush();
    llvm::WithColor::error(llvm::errs(), name)
        << toString(std::move(error)) << "\n";
    return EXIT_FAILURE;
  }

  DialectRegistry registry;

private:
  StringRef name;
  llvm::InitLLVM init;
  std::string crashMessage;
};

} // namespace mlir::fp8

#endif // FP8_TOOLS_TOOL_H
