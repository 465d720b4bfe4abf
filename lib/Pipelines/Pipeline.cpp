#include "fp8/Conversion/Passes.h"
#include "fp8/Host/Host.h"
#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Support/ModuleOptions.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include <deque>

using namespace mlir;
using namespace mlir::fp8;

namespace {
#define GEN_PASS_REGISTRATION
#include "fp8/Pipelines/Passes.h.inc"
} // namespace

llvm::Error fp8::buildPipeline(OpPassManager &pm, const Options &given) {
  llvm::Expected<Options> resolved = resolveOptions(given);
  if (!resolved)
    return resolved.takeError();
  std::string text = resolved->str();
  ModuleOptions options(*resolved);
  const TargetInfo &target = *options.target;

  pm.addPass(createPrepare({text}));
  pm.addPass(createMarkSites({text}));
  pm.addPass(createSelect({text}));
  pm.addPass(createApplyRecipe());
  pm.addPass(createNarrowCollectives({text}));
  if (options.level != MSAMPLevel::None)
    pm.addPass(createPackOptimizer({text}));
  if (options.stats)
    pm.addPass(createRecordStats());
  pm.addPass(createThreadState());
  pm.addPass(createFoldConstants());

  if (options.reuseWeights)
    pm.addPass(createReuseWeights());
  else
    pm.addPass(createJoinProducts());
  if (target.isLowered())
    pm.addPass(createKeepUnreduced());
  if (target.isLowered() && options.gpu)
    pm.addPass(createPlaceProducts({text}));
  if (target.hasKernels()) {
    pm.addPass(createFormKernels({text}));
    pm.addPass(createCompileKernels({text}));
  }
  if (target.isLowered()) {
    pm.addPass(createConvertToHost({text}));
    // Formulas repeat their constants, and all that read one matrix widen it.
    pm.addPass(createCSEPass());
  }
  pm.addPass(createWriteReport({text}));
  return llvm::Error::success();
}

/// Shows the table of options to --help.
static void describeOptions(
    function_ref<void(const mlir::detail::PassOptions &)> describe) {
  mlir::detail::PassOptions list;
  std::deque<mlir::detail::PassOptions::Option<std::string>> entries;
  for (const OptionInfo &option : getOptionTable()) {
    bool isChoice =
        option.kind == OptionKind::Choice || option.kind == OptionKind::Choices;
    entries.emplace_back(list, option.name, llvm::cl::desc(option.help))
        .setValueStr(isChoice ? StringRef(option.values)
                     : option.kind == OptionKind::Switch  ? StringRef("on|off")
                     : option.kind == OptionKind::Integer ? "integer"
                     : option.kind == OptionKind::Number  ? "number"
                     : option.kind == OptionKind::List    ? "list"
                                                          : "text");
  }
  describe(list);
}

void fp8::registerPasses() {
  registerFP8Passes();
  registerPassPipeline(
      "fp8-pipeline", "Rewrites a model's matrix products to FP8",
      [](OpPassManager &pm, StringRef text,
         function_ref<LogicalResult(const Twine &)> fail) {
        llvm::Expected<Options> options = Options::parse(text);
        if (llvm::Error error =
                options ? buildPipeline(pm, *options) : options.takeError())
          return fail(toString(std::move(error)));
        return success();
      },
      describeOptions);
}

void fp8::registerDialects(DialectRegistry &registry) {
  registry.insert<FP8Dialect, func::FuncDialect>();
  registerHostDialects(registry);
}
