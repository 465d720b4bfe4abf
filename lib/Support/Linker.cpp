#include "fp8/Support/Linker.h"
#include "fp8/Support/Config.h"
#include "fp8/Support/System.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace mlir;

llvm::Error fp8::linkSharedObject(ArrayRef<StringRef> inputs,
                                  StringRef library) {
  // A wheel has its own linker beside the tools.
  std::string program = llvm::sys::fs::getMainExecutable("", nullptr);
  auto linker = llvm::sys::findProgramByName(
      "ld.lld", {llvm::sys::path::parent_path(program), FP8_LLVM_TOOLS_DIR});
  if (!linker)
    linker = llvm::sys::findProgramByName("ld.lld");
  if (!linker)
    return makeError("code for the CPU needs the linker ld.lld, which is not "
                     "on the PATH; install lld");
  SmallVector<StringRef> arguments{"-shared", "--strip-all", "--threads=1",
                                   "-o", library};
  llvm::append_range(arguments, inputs);
  return runProgram(*linker, arguments);
}
