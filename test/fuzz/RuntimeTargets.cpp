// What libfp8rt parses, through its C API. No machine code is ever loaded: a
// cubin goes to the recording driver, and a shared object gets no file.

#include "RecordingDriver.h"
#include "Targets.h"
#include "fp8/Report/Page.h"
#include "fp8/Support/Json.h"
#include "fp8rt/kernel.h"
#include "fp8rt/state.h"
#include <cuda.h>

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

using State = std::unique_ptr<Fp8State, void (*)(Fp8State *)>;

static bool succeeds(Fp8Status *status) {
  fp8StatusDestroy(status);
  return !status;
}

/// A valid layout may ask for gigabytes of zeros, which only slow the fuzzer.
static bool isLarge(StringRef layout) {
  auto value = llvm::expectedToOptional(parseJSON(layout));
  const json::Object *root = value ? value->getAsObject() : nullptr;
  const json::Array *groups = root ? root->getArray("groups") : nullptr;
  return groups && llvm::any_of(*groups, [](const json::Value &group) {
           const json::Object *fields = group.getAsObject();
           int64_t length =
               fields ? fields->getInteger("history_len").value_or(0) : 0;
           return length > 4096 && length <= 1 << 20;
         });
}

static State create(StringRef layout) {
  Fp8State *state = nullptr;
  if (!isLarge(layout))
    succeeds(fp8StateCreate(layout.data(), layout.size(), &state));
  return {state, fp8StateDestroy};
}

bool fuzz::fuzzState(StringRef bytes) {
  Fp8State *read;
  if (!succeeds(fp8StateCreateFromFile(asFile(bytes).c_str(), &read)))
    return false;
  State state(read, fp8StateDestroy), fresh = create(fp8StateGetLayout(read));
  require(fresh && succeeds(fp8StateAssign(fresh.get(), read)),
          "a state file fits its own layout");
  return true;
}

/// The layout of a graph, and on the next line that of a state to load into it.
bool fuzz::fuzzLayout(StringRef bytes) {
  auto [first, second] = bytes.split('\n');
  State graph = create(first), source = create(second);
  if (!graph || !source)
    return false;
  std::vector<int64_t> matches(fp8StateGetNumSlots(graph.get()));
  if (succeeds(fp8StateMatch(graph.get(), source.get(), matches.data())))
    for (auto [slot, match] : llvm::enumerate(matches))
      require(match == -1 ||
                  StringRef(fp8StateGetSlot(graph.get(), slot).tensor) ==
                      fp8StateGetSlot(source.get(), match).tensor,
              "a slot matches one of its own kind");
  return succeeds(fp8StateAssign(graph.get(), source.get()));
}

bool fuzz::fuzzReport(StringRef bytes) {
  std::optional<std::string> page = report::renderPage(bytes),
                             summary = report::renderSummary(bytes);
  require(!page || StringRef(*page).count("<script") == 1, "names stay text");
  require(!summary || !StringRef(*summary).contains('\x1B'),
          "names give a terminal no orders");
  return page && summary;
}

/// The runtime needs this for every shared object that it loads.
extern "C" int memfd_create(const char *, unsigned) noexcept {
  errno = ENOSYS;
  return -1;
}

/// One sm_90 device on which everything succeeds.
static int answer(const char *symbol, const uint64_t *arguments, size_t) {
  StringRef name = symbol;
  if (name == "cuDeviceGetCount")
    *reinterpret_cast<int *>(arguments[0]) = 1;
  else if (name == "cuCtxGetCurrent")
    *reinterpret_cast<uint64_t *>(arguments[0]) = 1;
  else if (name == "cuDeviceGetAttribute")
    *reinterpret_cast<int *>(arguments[0]) =
        arguments[1] == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
        : arguments[1] == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
            ? 0
            : 1 << 17;
  return CUDA_SUCCESS;
}

/// Launches with the shapes that the image asks for when all sizes are `size`.
static bool launch(const Fp8Kernel *kernel, const json::Array &described,
                   int64_t size) {
  alignas(256) static char memory;
  std::vector<std::vector<int64_t>> shapes(described.size());
  std::vector<Fp8Buffer> buffers;
  for (auto [buffer, shape] : llvm::zip_equal(described, shapes)) {
    for (const json::Value &axis : *buffer.getAsObject()->getArray("shape")) {
      int64_t block = axis.getAsArray()->back().getAsInteger().value_or(0);
      shape.push_back(block ? size / block + (size % block != 0) : 1);
    }
    buffers.push_back({&memory, shape.data(), shape.size()});
  }
  return succeeds(
      fp8KernelLaunch(kernel, buffers.data(), buffers.size(), nullptr));
}

bool fuzz::fuzzKernel(StringRef bytes) {
  recordingSetHandler(answer);
  Fp8Kernel *kernel;
  if (!succeeds(fp8KernelLoad(bytes.data(), bytes.size(), &kernel)))
    return false;
  bool hasRun = false;
  if (auto image = llvm::expectedToOptional(parseJSON(bytes))) {
    const json::Object &fields = *image->getAsObject();
    require(fields.getString("target") != "cpu", "no shared object is loaded");
    for (int64_t size : {0, 128, 1 << 30})
      hasRun |= launch(kernel, *fields.getArray("buffers"), size);
  }
  fp8KernelDestroy(kernel);
  return hasRun;
}
