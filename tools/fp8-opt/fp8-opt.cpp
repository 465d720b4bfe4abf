// mlir-opt with the FP8 passes. It also reads every form of StableHLO, and
// leaves its output and its report alone unless it succeeds.

#include "../Tool.h"
#include "fp8/Pipelines/Text.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Support/System.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;

/// LLVM's own message for one would suggest an unrelated flag.
static llvm::Error refuseLooseOptions(ArrayRef<char *> arguments) {
  StringRef previous;
  for (StringRef argument : arguments.drop_front()) {
    StringRef option = argument.ltrim('-'), name = option.split('=').first;
    bool isFlag = argument.starts_with("-");
    bool isPath = std::exchange(previous, argument) == "-o" ||
                  llvm::sys::fs::exists(argument);
    if ((isFlag ? !llvm::cl::getRegisteredOptions().contains(name)
                : option.contains('=') && !isPath) &&
        !llvm::errorToBool(fp8::findOption(name).takeError()))
      return fp8::makeError(
          "'{0}' is an option of the pipeline; give them all in one flag, as "
          "in --fp8-pipeline='recipe=delayed target=cpu'",
          name);
  }
  return llvm::Error::success();
}

static bool isOtherKindOfFile(StringRef path) {
  return llvm::is_contained(
      {".json", ".npy", ".pt", ".pt2", ".pth", ".py", ".safetensors", ".yaml"},
      llvm::sys::path::extension(path));
}

/// With this, a front end need not know any spelling or kind of config file.
/// It is not JSON, which cannot hold every path.
static llvm::Error printOptions(StringRef text) {
  llvm::Expected<fp8::Options> options = fp8::Options::parse(text);
  if (options)
    options = fp8::mergeOptions(*options);
  if (!options)
    return options.takeError();
  llvm::outs() << options->str() << "\n";
  return llvm::Error::success();
}

static int run(StringRef inputPath, StringRef outputPath, fp8::Tool &tool,
               MlirOptMainConfig config, bool listsOps) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!file)
    return tool.fail(fp8::makeError("cannot read '{0}': {1}", inputPath,
                                    file.getError().message()));
  std::string name = (*file)->getBufferIdentifier().str(),
              input = (*file)->getBuffer().str(), output;
  file->reset();

  fp8::HeldOutputs outputs;
  llvm::raw_string_ostream stream(output);
  config.setPassPipelineSetupFn([&, given = config](PassManager &pm) {
    LogicalResult result = given.setupPassPipeline(pm);
    pm.addPass(listsOps ? fp8::createListOps(stream) : fp8::createKeepNames());
    return result;
  });
  llvm::Error unread = fp8::prepareInput(input, name);
  bool isRefused = bool(unread);
  if (isRefused ||
      failed(MlirOptMain(listsOps ? llvm::nulls() : stream,
                         llvm::MemoryBuffer::getMemBuffer(input, name),
                         tool.registry, config))) {
    if (isRefused)
      tool.fail(std::move(unread));
    if (StringRef(name).ends_with(".onnx"))
      tool.fail(fp8::makeError("'{0}' is no MLIR module; import it with "
                               "`torch-mlir-import-onnx`",
                               name));
    else if (isOtherKindOfFile(name))
      tool.fail(fp8::makeError(
          "the input must be an MLIR module, as jax.jit(f).lower(*args)"
          ".as_text() or fp8opt.torch.export gives it; '{0}' seems not to be",
          name));
    else if (fp8::isTruncated(input))
      tool.fail(fp8::makeError(
          "'{0}' ends before its module does; it may be truncated", name));
    else if (StringRef dialect = fp8::findUnknownSyntax(input, tool.registry);
             !isRefused && !dialect.empty())
      tool.fail(fp8::makeError(
          "the dialect '{0}' can be read only in generic syntax; convert '{1}' "
          "with a tool that has it, as in `iree-opt --mlir-print-op-generic "
          "--mlir-print-debuginfo`",
          dialect, name));
    return EXIT_FAILURE;
  }
  if (!listsOps)
    fp8::finishOutput(output);
  llvm::cantFail(fp8::HeldOutputs::add(outputPath, output));
  if (llvm::Error error = outputs.write())
    return tool.fail(std::move(error));
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  fp8::Tool tool(argc, argv, "fp8-opt");
  std::string overview = registerCLIOptions("FP8 compiler\n", tool.registry);
  // Last, where it stays on the screen after the list of MLIR's own passes.
  llvm::cl::extrahelp example(
      "\nTo convert a model, with the options listed under fp8-pipeline:\n"
      "  fp8-opt step.mlir --fp8-pipeline='recipe=delayed target=cpu "
      "report=report.json' -o step_fp8.mlir\n");
  llvm::cl::opt<std::string> optionsToPrint(
      "resolve-options", llvm::cl::value_desc("options"),
      llvm::cl::desc("Print these options of the pipeline, merged with their "
                     "config file, and exit"));
  llvm::cl::opt<bool> listsOps(
      "emit-op-list", llvm::cl::desc("Write the module's ops as JSON"));
  if (llvm::Error error = refuseLooseOptions({argv, size_t(argc)}))
    return tool.fail(std::move(error));
  auto [inputPath, outputPath] = parseCLIOptions(argc, argv, overview);
  if (optionsToPrint.getNumOccurrences()) {
    llvm::Error error = printOptions(optionsToPrint);
    return error ? tool.fail(std::move(error)) : EXIT_SUCCESS;
  }
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  // An op that no pass knows stays as it is.
  config.allowUnregisteredDialects(true);
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, tool.registry));

  return run(inputPath, outputPath, tool, config, listsOps);
}
