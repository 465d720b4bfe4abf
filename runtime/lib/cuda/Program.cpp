#include "cuda/Program.h"
#include "Error.h"
#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

using namespace fp8rt;
using namespace fp8rt::cuda;

namespace {

/// A kernel gets more dynamic shared memory than this only by opting in.
constexpr int kDefaultSharedBytes = 48 * 1024;

struct CodeOrder {
  bool operator()(const Program::Code &a, const Program::Code &b) const {
    return std::tie(a.target, a.entry, a.sharedBytes, a.cubin) <
           std::tie(b.target, b.entry, b.sharedBytes, b.cubin);
  }
};

/// Lets this thread load code while a stream is being captured, which is safe
/// because the graph does not have to repeat the loading.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Driver &driver) : driver(driver) {
    driver.check(driver.threadExchangeStreamCaptureMode(&mode),
                 "change the stream capture mode");
  }
  ~RelaxedCapture() { driver.threadExchangeStreamCaptureMode(&mode); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;

private:
  const Driver &driver;
  CaptureMode mode = CaptureMode::Relaxed;
};

} // namespace

/// Only equal targets match: from sm_90 on, the kernels use instructions that
/// no other architecture has.
[[noreturn]] static void refuseDevice(const Program::Code &code,
                                      Device device) {
  const Driver &driver = Driver::get();
  std::string target = driver.getTarget(device);
  constexpr std::string_view known[] = {"sm_89",  "sm_90",  "sm_100",
                                        "sm_103", "sm_120", "sm_121"};
  bool hasKernels = std::count(std::begin(known), std::end(known), target);
  throw Error(
      FP8_UNSUPPORTED,
      "kernel '" + code.entry + "' was compiled for " + code.target +
          ", but the GPU (" + driver.getName(device) + ") is " + target +
          "; compile with target=" + (hasKernels ? target : "portable"));
}

void Program::checkSomeDeviceRuns() const {
  const Driver &driver = Driver::get();
  int count = 0;
  driver.check(driver.deviceGetCount(&count), "count the GPUs");
  if (count == 0)
    throw Error(FP8_UNAVAILABLE,
                "the CUDA driver finds no GPU: check CUDA_VISIBLE_DEVICES, or "
                "compile with target=cpu or target=portable");
  Device device = 0;
  for (int ordinal = count; ordinal-- > 0;) {
    driver.check(driver.deviceGet(&device, ordinal), "query the GPU");
    if (driver.getTarget(device) == code.target)
      return;
  }
  refuseDevice(code, device);
}

static void checkDeviceRuns(const Program::Code &code, Device device) {
  const Driver &driver = Driver::get();
  if (driver.getTarget(device) != code.target)
    refuseDevice(code, device);
  int limit = driver.getAttribute(device, DeviceAttribute::SharedOptIn);
  if (code.sharedBytes > limit)
    throw Error(FP8_UNSUPPORTED, "kernel '" + code.entry + "' needs " +
                                     std::to_string(code.sharedBytes) +
                                     " bytes of shared memory, but the GPU (" +
                                     driver.getName(device) + ") allows " +
                                     std::to_string(limit) +
                                     "; compile with target=portable");
}

Program &Program::get(Code code) {
  // Not destroyed at exit, when other threads may still be launching.
  static auto &programs =
      *new std::map<Code, std::unique_ptr<Program>, CodeOrder>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  auto &[key, program] = *programs.try_emplace(std::move(code)).first;
  if (!program)
    program.reset(new Program(key));
  return *program;
}

const Program::Instance *Program::find(unsigned long long contextId) const {
  for (const Instance *instance = instances.load(std::memory_order_acquire);
       instance; instance = instance->next)
    if (instance->contextId == contextId)
      return instance;
  return nullptr;
}

Function Program::load(Device device) const {
  const Driver &driver = Driver::get();
  checkDeviceRuns(code, device);
  RelaxedCapture relaxed(driver);
  Module handle = nullptr;
  driver.check(driver.moduleLoadData(&handle, code.cubin.data()), "load kernel",
               code.entry);
  std::unique_ptr<ModuleState, Result (*)(Module)> module(handle,
                                                          driver.moduleUnload);
  Function function = nullptr;
  driver.check(driver.moduleGetFunction(&function, handle, code.entry.c_str()),
               "find kernel", code.entry);
  if (code.sharedBytes > kDefaultSharedBytes) {
    const char *action = "reserve shared memory for kernel";
    driver.check(driver.funcSetCacheConfig(function, CacheConfig::PreferShared),
                 action, code.entry);
    driver.check(driver.funcSetAttribute(function,
                                         FunctionAttribute::MaxDynamicShared,
                                         code.sharedBytes),
                 action, code.entry);
  }
  module.release();
  return function;
}

const Program::Instance &Program::getInstance() {
  // The stream is not asked for its context: some drivers refuse that during a
  // capture. XLA makes the context current before it runs a step.
  const Driver &driver = Driver::get();
  Context context = nullptr;
  driver.check(driver.ctxGetCurrent(&context), "find the CUDA context");
  if (!context)
    throw Error(FP8_INVALID_ARGUMENT,
                "kernel '" + code.entry +
                    "' was launched from a thread with no CUDA context; call "
                    "cudaSetDevice or cuCtxSetCurrent first");
  unsigned long long contextId = 0;
  driver.check(driver.ctxGetId(context, &contextId), "find the CUDA context");
  if (const Instance *instance = find(contextId))
    return *instance;

  std::lock_guard lock(loading);
  if (const Instance *instance = find(contextId))
    return *instance;
  Device device = 0;
  driver.check(driver.ctxGetDevice(&device), "query the GPU");
  int processors = driver.getAttribute(device, DeviceAttribute::Processors);
  Function function = load(device);
  auto *instance = new Instance{contextId, function, processors, instances};
  instances.store(instance, std::memory_order_release);
  return *instance;
}
