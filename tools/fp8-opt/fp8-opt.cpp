// mlir-opt with the FP8 passes. It also reads every form of StableHLO, and
// leaves its output file alone unless it succeeds.

#include "../Tool.h"
#include "fp8/Pipelines/Text.h"
#include "fp8/Support/System.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;

static int run(StringRef inputPath, StringRef outputPath, fp8::Tool &tool,
               const MlirOptMainConfig &config) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!file)
    return tool.fail(fp8::makeError("cannot read '{0}': {1}", inputPath,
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
    return tool.fail(
        fp8::makeError("cannot write '{0}': {1}", outputPath, error.message()));

  llvm::raw_string_ostream stream(output);
  llvm::Error unread = fp8::prepareInput(input, name);
  if (unread ||
      failed(MlirOptMain(stream, llvm::MemoryBuffer::getMemBuffer(input, name),
                         tool.registry, config))) {
    if (unread)
      tool.fail(std::move(unread));
    if (fp8::isTruncated(input))
      tool.fail(fp8::makeError(
          "'{0}' ends before its module does; it may be truncated", name));
    return EXIT_FAILURE;
  }
  fp8::spellOutBooleans(output);
  if (llvm::Error error = fp8::writeFile(outputPath, output))
    return tool.fail(std::move(error));
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  fp8::Tool tool(argc, argv, "fp8-opt");
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "FP8 compiler\n", tool.registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, tool.registry));

  return run(inputPath, outputPath, tool, config);
}
