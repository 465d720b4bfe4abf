// mlir-opt with the FP8 passes. It also reads every form of StableHLO, and
// leaves its output file alone unless it succeeds.

#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Pipelines/Text.h"
#include "fp8/Support/Config.h"
#include "fp8/Support/System.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

static int fail(llvm::Error error) {
  llvm::WithColor::error(llvm::errs(), "fp8-opt")
      << toString(std::move(error)) << "\n";
  return EXIT_FAILURE;
}

static int run(StringRef inputPath, StringRef outputPath,
               DialectRegistry &registry, const MlirOptMainConfig &config) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!file)
    return fail(fp8::makeError("cannot read '{0}': {1}", inputPath,
                               file.getError().message()));
  std::string name = (*file)->getBufferIdentifier().str(),
              input = (*file)->getBuffer().str(), output;
  file->reset();
  // Before the passes, which may write a report.
  std::string folder = (llvm::sys::path::parent_path(outputPath) +
                        (outputPath.contains('/') ? "/" : "."))
                           .str();
  if (std::error_code error =
          llvm::sys::fs::access(folder, llvm::sys::fs::AccessMode::Exist))
    return fail(
        fp8::makeError("cannot write '{0}': {1}", outputPath, error.message()));

  llvm::raw_string_ostream stream(output);
  llvm::Error unread = fp8::prepareInput(input, name);
  if (unread ||
      failed(MlirOptMain(stream, llvm::MemoryBuffer::getMemBuffer(input, name),
                         registry, config))) {
    if (unread)
      fail(std::move(unread));
    if (fp8::isTruncated(input))
      fail(fp8::makeError(
          "'{0}' ends before its module does; it may be truncated", name));
    return EXIT_FAILURE;
  }
  fp8::spellOutBooleans(output);
  if (llvm::Error error = fp8::writeFile(outputPath, output))
    return fail(std::move(error));
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  llvm::setBugReportMsg(
      "fp8-opt crashed; please report this, with the input\n");
  // So far only LLVM's own flags exist, and they would drown ours in --help.
  for (auto &entry : llvm::cl::getRegisteredOptions())
    if (!llvm::is_contained({"help", "help-hidden", "version"}, entry.first))
      entry.second->setHiddenFlag(llvm::cl::ReallyHidden);
  llvm::cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "fp8-opt " FP8_VERSION "\n"; });

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  fp8::registerDialects(registry);
  fp8::registerPasses();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "FP8 compiler\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  return run(inputPath, outputPath, registry, config);
}
