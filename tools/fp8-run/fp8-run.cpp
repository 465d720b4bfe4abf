// Runs a linalg module on the CPU, or writes it as a shared library.

#include "../Tool.h"
#include "fp8/Runner/Runner.h"
#include "fp8/Support/System.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

using namespace mlir;
namespace cl = llvm::cl;

int main(int argc, char **argv) {
  fp8::Tool tool(argc, argv, "fp8-run");
  cl::opt<std::string> module(cl::Positional, cl::desc("<linalg module>"));
  cl::list<std::string> inputs(
      "input", cl::value_desc("[argument=]source"),
      cl::desc("@x.npy, @all.safetensors, @all.safetensors:name, "
               "steps:@batches.npy, a number, or random"));
  cl::list<std::string> outputs(
      "output", cl::value_desc("[result=]place"),
      cl::desc("@y.npy, @all.safetensors, or - to print it"));
  cl::opt<int64_t> steps("steps", cl::value_desc("number"),
                         cl::desc("How often the module runs (default: 1)"));
  cl::list<std::string> feeds(
      "feed", cl::CommaSeparated, cl::value_desc("result:argument"),
      cl::desc("Passes a result, or a range such as 1-4, to the next step"));
  cl::opt<std::string> state(
      "state", cl::value_desc("file"),
      cl::desc("Loads the scaling state, if the file exists, and saves it"));
  cl::opt<std::string> compare(
      "compare", cl::value_desc("module"),
      cl::desc("Also runs this module, and prints each result's error"));
  cl::opt<double> tolerance(
      "tolerance", cl::desc("Fails if a relative error is above this"));
  cl::opt<std::string> entry("entry", cl::value_desc("function"),
                             cl::desc("The function to run (default: main)"));
  cl::opt<std::string> sharedLibrary(
      "emit-shared", cl::value_desc("file"),
      cl::desc("Writes the step as a library for fp8StepLoad"));
  cl::opt<std::string> report(
      "report", cl::value_desc("file"),
      cl::desc("Writes the report, with any statistics, as .html or .json"));
  cl::opt<std::string> printedState(
      "print-state", cl::value_desc("file"),
      cl::desc("Prints a state file as a table, in place of a run"));
  cl::ParseCommandLineOptions(argc, argv, "Runs a linalg module on the CPU\n");
  if (module.empty() == printedState.empty())
    return tool.fail(fp8::makeError(
        "expected either a module or --print-state=FILE; see --help"));
  if (module.empty()) {
    llvm::Error error = fp8::runner::printState(printedState);
    return error ? tool.fail(std::move(error)) : EXIT_SUCCESS;
  }

  fp8::runner::Request request{module,        entry,  state,  compare,
                               sharedLibrary, report, inputs, outputs,
                               feeds,         {},     {}};
  if (steps.getNumOccurrences())
    request.steps = steps;
  if (tolerance.getNumOccurrences())
    request.tolerance = tolerance;
  registerBuiltinDialectTranslation(tool.registry);
  registerLLVMDialectTranslation(tool.registry);
  MLIRContext context(tool.registry);
  llvm::Error error = fp8::runner::run(context, request);
  return error ? tool.fail(std::move(error)) : EXIT_SUCCESS;
}
