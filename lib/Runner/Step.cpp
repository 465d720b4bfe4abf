#include "Step.h"
#include "Lower.h"
#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Support/System.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Expected;
namespace orc = llvm::orc;

bool Parameter::accepts(const ArrayView &array) const {
  return array.type->fits(*type) &&
         llvm::all_of_zip(shape, array.shape, [](int64_t want, int64_t got) {
           return want == got || want < 0 || got < 0;
         });
}

Expected<size_t> runner::findParameter(ArrayRef<Parameter> parameters,
                                       StringRef key, StringRef kind) {
  SmallVector<StringRef> names;
  for (const Parameter &parameter : parameters)
    names.push_back(parameter.name);
  size_t index;
  if (key.getAsInteger(10, index))
    index = llvm::find(names, key) - names.begin();
  if (index < names.size())
    return index;
  StringRef nearest = findNearest(key, names);
  return makeError("none of the module's {0} {1}s is '{2}'{3}", names.size(),
                   kind, key,
                   nearest.empty() ? "" : "; try '" + nearest.str() + "'");
}

llvm::Error runner::toError(Fp8Status *status) {
  if (!status)
    return llvm::Error::success();
  llvm::Error error = makeError("{0}", fp8StatusGetMessage(status));
  fp8StatusDestroy(status);
  return error;
}

Expected<std::string>
runner::takeText(function_ref<Fp8Status *(char **)> write) {
  char *text;
  if (llvm::Error error = toError(write(&text)))
    return error;
  std::string copy = text;
  fp8TextDestroy(text);
  return copy;
}

struct Step::Code {
  Expected<const Fp8StepCode *> compile(const Lowered &lowered);

  std::unique_ptr<ExecutionEngine> engine;
  /// Copies of the constants that a file left misaligned.
  std::vector<std::vector<char>> aligned;
};

Expected<const Fp8StepCode *> Step::Code::compile(const Lowered &lowered) {
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  auto build = [&lowered, target = machine->get()](Operation *,
                                                   llvm::LLVMContext &context) {
    return translate(lowered, *target, context);
  };
  ExecutionEngineOptions options;
  options.llvmModuleBuilder = build;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  if (llvm::Error error = ExecutionEngine::create(lowered.module.get(), options,
                                                  std::move(*machine))
                              .moveInto(engine))
    return error;

  engine->registerSymbols([&](orc::MangleAndInterner mangle) {
    orc::SymbolMap symbols;
    for (auto [name, bytes] : lowered.constants) {
      if (!llvm::isAddrAligned(llvm::Align(8), bytes.data()))
        bytes = aligned.emplace_back(bytes.vec());
      symbols[mangle(name)] = {orc::ExecutorAddr::fromPtr(bytes.data()),
                               llvm::JITSymbolFlags::Exported};
    }
    return symbols;
  });
  Expected<void *> symbol = engine->lookup(kStepSymbol);
  if (!symbol)
    return symbol.takeError();
  return static_cast<const Fp8StepCode *>(*symbol);
}

Step::Step() : code(std::make_unique<Code>()) {}
Step::~Step() { fp8StepDestroy(handle); }

static Parameter toParameter(const Fp8TensorInfo &info) {
  return {info.name,
          findType(&ElementType::name, info.type),
          {info.shape, info.rank}};
}

Expected<std::unique_ptr<Step>> Step::compile(MLIRContext &context,
                                              StringRef path, StringRef entry) {
  Expected<Lowered> lowered = lowerFile(context, path, entry);
  if (!lowered)
    return lowered.takeError();
  std::unique_ptr<Step> step(new Step);
  step->hasStats = lowered->module.get()->hasAttr(kStatsLayoutAttr);
  Expected<const Fp8StepCode *> code = step->code->compile(*lowered);
  if (!code)
    return makeError("cannot compile '{0}': {1}", path,
                     toString(code.takeError()));
  if (llvm::Error error = toError(fp8StepCreate(*code, &step->handle)))
    return error;
  for (size_t i : llvm::seq(fp8StepGetNumArguments(step->handle)))
    step->arguments.push_back(toParameter(fp8StepGetArgument(step->handle, i)));
  for (size_t i : llvm::seq(fp8StepGetNumResults(step->handle)))
    step->results.push_back(toParameter(fp8StepGetResult(step->handle, i)));
  return step;
}

llvm::Error Step::run(ArrayRef<ArrayView> inputs) {
  SmallVector<Fp8Buffer> buffers, outputs(results.size());
  for (const ArrayView &input : inputs)
    buffers.push_back({const_cast<char *>(input.data.data()),
                       input.shape.data(), input.shape.size()});
  if (llvm::Error error =
          toError(fp8StepRun(handle, buffers.data(), buffers.size(),
                             outputs.data(), outputs.size())))
    return error;
  values.clear();
  for (auto [result, output] : llvm::zip_equal(results, outputs)) {
    ArrayRef<int64_t> shape(output.shape, output.rank);
    std::optional<size_t> size = countBytes(*result.type, shape);
    if (!size)
      return makeError("the inputs give '{0}' a negative size", result.name);
    values.push_back(
        {result.type, shape, {static_cast<char *>(output.data), *size}});
  }
  return llvm::Error::success();
}
