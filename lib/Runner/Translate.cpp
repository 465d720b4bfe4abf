// From the LLVM dialect to an LLVM module that exports an Fp8StepCode.

#include "Lower.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir::fp8;
using namespace llvm;

/// Memory comes from the step's heap. LLVM may call the two roundings whenever
/// it handles a bfloat, and GCC's library has them only from version 13.
static constexpr StringLiteral kSupport = R"(
declare noalias ptr @fp8ModuleAllocate(i64) nounwind
declare void @fp8ModuleFree(ptr) nounwind

define ptr @_mlir_memref_to_llvm_alloc(i64 %size) {
  %memory = call ptr @fp8ModuleAllocate(i64 %size)
  ret ptr %memory
}

define void @_mlir_memref_to_llvm_free(ptr %memory) {
  call void @fp8ModuleFree(ptr %memory)
  ret void
}

define hidden bfloat @__truncsfbf2(float %x) noinline {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %nan = fcmp uno float %x, 0.0
  %wide = select i1 %nan, i32 32704, i32 %rounded
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

define hidden bfloat @__truncdfbf2(double %x) {
  %single = fptrunc double %x to float
  %result = call bfloat @__truncsfbf2(float %single)
  ret bfloat %result
}
)";

/// A ModuleEntry of the runtime, over MLIR's C interface to the function.
static Function *addEntry(Module &module) {
  Function *callee =
      module.getFunction(("_mlir_ciface_" + runner::kEntryName).str());
  IRBuilder<> b(module.getContext());
  Type *pointer = b.getPtrTy();
  auto *entry = Function::Create(
      FunctionType::get(b.getVoidTy(), {pointer, pointer}, false),
      GlobalValue::InternalLinkage, "fp8_run", module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<Value *> arguments;
  if (!module.getFunction(runner::kEntryName)->getReturnType()->isVoidTy())
    arguments.push_back(entry->getArg(1));
  for (size_t i = 0; arguments.size() < callee->arg_size(); ++i)
    arguments.push_back(b.CreateLoad(
        pointer, b.CreateConstGEP1_64(pointer, entry->getArg(0), i)));
  b.CreateCall(callee, arguments);
  b.CreateRetVoid();
  return entry;
}

static void exportStep(Module &module, StringRef description) {
  Function *entry = addEntry(module);
  for (GlobalObject &symbol : module.global_objects())
    if (!symbol.isDeclaration() && symbol.hasDefaultVisibility())
      symbol.setLinkage(GlobalValue::InternalLinkage);
  Constant *text = IRBuilder<>(module.getContext())
                       .CreateGlobalString(description, "", 0, &module);
  Constant *code = ConstantStruct::getAnon({text, entry});
  module.insertGlobalVariable(new GlobalVariable(code->getType(), true,
                                                 GlobalValue::ExternalLinkage,
                                                 code, runner::kStepSymbol));
}

/// The entry function only calls others, and is too long to optimize.
static void setAttributes(Module &module) {
  for (Function &function : module) {
    function.setDoesNotThrow();
    if (function.getName().starts_with("fp8_op_") ||
        function.getName().starts_with("fp8_launch_"))
      function.addFnAttr(Attribute::NoInline);
    if (function.getName().ends_with(runner::kEntryName)) {
      function.addFnAttr(Attribute::NoInline);
      function.addFnAttr(Attribute::OptimizeNone);
    }
  }
}

std::unique_ptr<Module> runner::translate(const Lowered &lowered,
                                          TargetMachine &machine,
                                          LLVMContext &context) {
  std::unique_ptr<Module> module =
      translateModuleToLLVMIR(lowered.module.get(), context, "step");
  if (!module)
    return nullptr;
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> support =
      parseAssemblyString(kSupport, diagnostic, context);
  for (Module *part : {module.get(), support.get()}) {
    part->setTargetTriple(machine.getTargetTriple());
    part->setDataLayout(machine.createDataLayout());
  }
  if (Linker::linkModules(*module, std::move(support)))
    return nullptr;
  exportStep(*module, lowered.description);
  setAttributes(*module);
  cantFail(makeOptimizingTransformer(2, 0, &machine)(module.get()));
  return module;
}
