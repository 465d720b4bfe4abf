#include "Codegen.h"
#include "Math.h"
#include "fp8/Support/Linker.h"
#include "fp8/Support/System.h"
#include "fp8/Target/Backend.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Cloning.h"

void mlir::fp8::registerCPUDependencies(DialectRegistry &registry) {
  registry
      .insert<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

namespace mlir::fp8::cpu {

LogicalResult lowerToLLVMDialect(ModuleOp module, const Isa &isa) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateMathExpansions(patterns, isa);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

static llvm::Triple getTriple() {
  return llvm::Triple(llvm::sys::getProcessTriple());
}

std::string getArchitecture() { return getTriple().getArchName().str(); }

/// The code depends on `isa` alone, never on the processor that compiles it.
static llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const Isa &isa) {
  static const bool missing = llvm::InitializeNativeTarget() ||
                              llvm::InitializeNativeTargetAsmPrinter();
  std::string error = "LLVM was built without it";
  const llvm::Target *target =
      missing ? nullptr
              : llvm::TargetRegistry::lookupTarget(getTriple(), error);
  if (!target)
    return makeError("cannot generate code for this machine: {0}", error);
  std::string features;
  for (StringRef feature : isa.getFeatures())
    features += ("+" + feature + ",").str();
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      getTriple(), "generic", features, options, llvm::Reloc::PIC_));
}

/// The emitter has already vectorized and unrolled, so this only cleans up.
static llvm::Error optimize(llvm::Module &module,
                            llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(
          passes, "function(sroa,early-cse<memssa>,simplifycfg,"
                  "instcombine<no-verify-fixpoint>,"
                  "loop-mssa(loop-rotate,licm),early-cse<memssa>,"
                  "instcombine<no-verify-fixpoint>,simplifycfg)"))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

static llvm::Error writeCode(llvm::Module &module, llvm::TargetMachine &machine,
                             llvm::CodeGenFileType type, const Twine &path) {
  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    return makeError("LLVM cannot write code for this machine");
  passes.run(module);
  return writeFile(path, bytes);
}

static llvm::Error dump(llvm::Module &module, llvm::TargetMachine &machine,
                        StringRef prefix) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  if (llvm::Error error = writeFile(prefix + ".ll", text))
    return error;
  // Generating code changes the module.
  return writeCode(*llvm::CloneModule(module), machine,
                   llvm::CodeGenFileType::AssemblyFile, prefix + ".s");
}

llvm::Expected<std::string> buildSharedObject(ModuleOp lowered, const Isa &isa,
                                              StringRef dumpPrefix) {
  auto machine = createMachine(isa);
  if (!machine)
    return machine.takeError();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(lowered, context, "kernel");
  if (!module)
    return makeError("cannot translate the kernel to LLVM IR");
  module->setTargetTriple((*machine)->getTargetTriple());
  module->setDataLayout((*machine)->createDataLayout());
  for (llvm::Function &function : *module)
    function.setDoesNotThrow();
  if (llvm::Error error = optimize(*module, **machine))
    return error;
  if (!dumpPrefix.empty())
    if (llvm::Error error = dump(*module, **machine, dumpPrefix))
      return error;

  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  std::string object = *folder / "kernel.o", library = *folder / "kernel.so";
  if (llvm::Error error = writeCode(*module, **machine,
                                    llvm::CodeGenFileType::ObjectFile, object))
    return error;
  if (llvm::Error error = linkSharedObject({object}, library))
    return error;
  return readFile(library);
}

} // namespace mlir::fp8::cpu
