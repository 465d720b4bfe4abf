// Runs the target that $FP8_FUZZ names under libFuzzer, or else replays the
// corpus. There, a file whose name starts with `ok-` must be accepted, and any
// other refused.

#include "Targets.h"
#include "fp8/Support/System.h"
#include <filesystem>
#include <map>
#include <unistd.h>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::fuzz;

using Target = bool (*)(StringRef);

static Target findTarget(StringRef name) {
  static const std::map<StringRef, Target> targets = {
      {"config", fuzzConfig},
      {"options", fuzzOptions},
      {"module-text", fuzzModuleText},
      {"stablehlo", fuzzStableHLO},
      {"npy", fuzzNpy},
      {"safetensors", fuzzSafetensors},
      {"tuning", fuzzTuning},
      {"state", fuzzState},
      {"layout", fuzzLayout},
      {"kernel", fuzzKernel},
      {"report", fuzzReport}};
  require(targets.count(name), "the target is a folder of the corpus");
  return targets.at(name);
}

void fuzz::require(bool holds, const char *property) {
  if (holds)
    return;
  llvm::errs() << "expected that " << property << "\n";
  std::abort();
}

std::string fuzz::asFile(StringRef bytes) {
  static int file = fileno(std::tmpfile());
  require(pwrite(file, bytes.data(), bytes.size(), 0) ==
                  ssize_t(bytes.size()) &&
              ftruncate(file, bytes.size()) == 0,
          "a temporary file can be written");
  return "/proc/self/fd/" + std::to_string(file);
}

#ifdef FP8_LIBFUZZER

/// LLVM's allocators mark memory in their headers, but libLLVM does not.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const char *name = std::getenv("FP8_FUZZ");
  static Target target = findTarget(name ? name : "");
  target({data, size});
  return 0;
}

#else

int main(int argc, char **argv) {
  namespace fs = std::filesystem;
  require(argc == 2, "the one argument is the corpus");
  bool isRight = true;
  for (const fs::path &folder : fs::directory_iterator(argv[1])) {
    for (const fs::path &file : fs::directory_iterator(folder)) {
      llvm::errs() << file << "\n";
      bool isValid = StringRef(file.filename().c_str()).starts_with("ok-");
      if (findTarget(folder.filename().c_str())(
              cantFail(readFile(file.c_str()))) == isValid)
        continue;
      llvm::errs() << "  error: it was "
                   << (isValid ? "refused\n" : "accepted\n");
      isRight = false;
    }
  }
  return isRight ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
