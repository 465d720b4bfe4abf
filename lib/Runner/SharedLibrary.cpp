// A step as a file, for fp8StepLoad.

#include "Lower.h"
#include "fp8/Files/Checksum.h"
#include "fp8/Support/Linker.h"
#include "fp8/Support/System.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Path.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#include <link.h>

using namespace mlir::fp8;
using namespace llvm;

/// For any processor of this architecture. The kernels check their own needs.
static Expected<std::unique_ptr<TargetMachine>> createMachine() {
  Triple triple(sys::getProcessTriple());
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  if (!target)
    return makeError("cannot generate code for this machine: {0}", error);
  TargetOptions options;
  options.UseInitArray = true;
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(triple, "generic", "", options, Reloc::PIC_));
}

/// As bytes, which LLVM writes at once. The large code model lets them exceed
/// 2 GB, and the code then reaches them through the GOT.
static void defineConstants(Module &module, const runner::Lowered &lowered) {
  for (auto [name, bytes] : lowered.constants) {
    GlobalVariable *declared = module.getNamedGlobal(name);
    if (!declared)
      continue;
    Constant *data = ConstantDataArray::getString(
        module.getContext(), {bytes.data(), bytes.size()}, /*AddNull=*/false);
    auto *defined = new GlobalVariable(module, data->getType(), true,
                                       GlobalValue::PrivateLinkage, data);
    defined->setAlignment(Align(64));
    defined->setCodeModel(CodeModel::Large);
    declared->replaceAllUsesWith(defined);
    declared->eraseFromParent();
  }
}

static void unloadKernelsWithLibrary(Module &module) {
  IRBuilder<> b(module.getContext());
  auto *unload = Function::Create(FunctionType::get(b.getVoidTy(), false),
                                  GlobalValue::InternalLinkage, "", module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", unload));
  FunctionCallee destroy = module.getOrInsertFunction(
      "fp8KernelDestroy", b.getVoidTy(), b.getPtrTy());
  for (GlobalVariable &slot : module.globals())
    if (slot.getName().starts_with("fp8_kernel_"))
      b.CreateCall(destroy, b.CreateLoad(b.getPtrTy(), &slot));
  b.CreateRetVoid();
  appendToGlobalDtors(module, unload, /*Priority=*/65535);
}

static Error writeObject(const runner::Lowered &lowered, StringRef path) {
  auto machine = createMachine();
  if (!machine)
    return machine.takeError();
  LLVMContext context;
  std::unique_ptr<Module> module = translate(lowered, **machine, context);
  if (!module)
    return makeError("cannot translate the module to LLVM IR");
  defineConstants(*module, lowered);
  unloadKernelsWithLibrary(*module);
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  legacy::PassManager passes;
  if ((*machine)->addPassesToEmitFile(passes, stream, nullptr,
                                      CodeGenFileType::ObjectFile))
    return makeError("LLVM cannot write code for this machine");
  passes.run(*module);
  return writeFile(path, bytes);
}

/// The libraries that a step calls. This process has them all, so linking needs
/// no development files.
static SmallVector<StringRef> findLibraries() {
  SmallVector<StringRef> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *found) {
        StringRef name = sys::path::filename(library->dlpi_name);
        if (is_contained({"libfp8rt", "libm", "libgcc_s", "libc"},
                         name.split(".so").first))
          static_cast<SmallVector<StringRef> *>(found)->push_back(
              library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

Error runner::emitSharedLibrary(const Lowered &lowered, StringRef path) {
  Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  std::string object = *folder / "step.o", library = *folder / "step.so";
  if (Error error = writeObject(lowered, object))
    return error;
  SmallVector<StringRef> inputs{"--no-undefined", object, "--as-needed"};
  append_range(inputs, findLibraries());
  if (Error error = linkSharedObject(inputs, library))
    return error;
  Expected<std::string> bytes = readFile(library);
  if (!bytes)
    return bytes.takeError();
  files::addChecksum(*bytes);
  return writeFile(path, *bytes);
}
