#include "fp8/Support/ModuleOptions.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

ModuleOptions::ModuleOptions(Options options)
    : given(std::move(options)), target(&TargetInfo::get(given)),
      gpu(Gpu::get(given)) {
  auto readSwitch = [&](StringRef name, auto &field) {
    if (given.has(name))
      field = given.getSwitch(name);
  };
  auto readInteger = [&](StringRef name, auto &field) {
    if (given.has(name))
      field = given.getInteger(name, 0);
  };
  auto readText = [&](StringRef name, std::string &field) {
    if (given.has(name))
      field = given.getText(name);
  };
  auto readList = [&](StringRef name, auto &field) {
    if (given.has(name))
      field = llvm::to_vector_of<std::string>(given.getList(name));
  };
  readInteger("min-size", minSize);
  readInteger("keep-first", keepFirst);
  readInteger("keep-last", keepLast);
  readList("keep-layers", keepLayers);
  readSwitch("strict", strict);
  readSwitch("reuse-weights", reuseWeights);
  level = llvm::StringSwitch<MSAMPLevel>(given.getText("msamp-level"))
              .Case("O1", MSAMPLevel::O1)
              .Case("O2", MSAMPLevel::O2)
              .Case("O3", MSAMPLevel::O3)
              .Default(level);
  readInteger("zero-stage", zeroStage);
  readText("data-axis", dataAxis);
  readSwitch("param-gather", paramGather);
  readSwitch("keep-slow", keepSlow);
  readText("cpu-isa", cpuIsa);
  readSwitch("fuse", fuse);
  gemm = llvm::StringSwitch<Multiplier>(given.getText("gemm"))
             .Case("kernel", Multiplier::Kernel)
             .Case("host", Multiplier::Host)
             .Default(gemm);
  readText("library", library);
  readList("library-lacks", libraryLacks);
  readSwitch("overlap", overlap);
  readInteger("check-device", checkDevice);
  readText("dump-kernels", dumpKernels);
  readText("tuning", tuning);
  readText("report", report);
  readSwitch("stats", stats);
}
