#include "cuda/Driver.h"
#include "Error.h"
#include <dlfcn.h>

using namespace fp8rt;
using namespace fp8rt::cuda;

static constexpr const char *kWithoutGpu =
    "; on a machine without an NVIDIA GPU, compile with target=cpu or "
    "target=portable";

template <typename Call>
static void resolve(void *library, const char *name, Call &call) {
  call = reinterpret_cast<Call>(dlsym(library, name));
  if (!call)
    throw Error(FP8_UNAVAILABLE, std::string("the CUDA driver has no ") + name +
                                     "; install a driver for CUDA 12 or later");
}

Driver::Driver() {
  // Never closed: the driver's threads and the loaded kernels outlive us.
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(FP8_UNAVAILABLE,
                std::string("a GPU kernel needs the CUDA driver (") +
                    dlerror() + "): install NVIDIA's driver" + kWithoutGpu);

  resolve(library, "cuInit", init);
  resolve(library, "cuDriverGetVersion", driverGetVersion);
  resolve(library, "cuGetErrorName", getErrorName);
  resolve(library, "cuGetErrorString", getErrorString);
  resolve(library, "cuDeviceGetCount", deviceGetCount);
  resolve(library, "cuDeviceGet", deviceGet);
  resolve(library, "cuDeviceGetName", deviceGetName);
  resolve(library, "cuDeviceGetAttribute", deviceGetAttribute);
  resolve(library, "cuCtxGetCurrent", ctxGetCurrent);
  resolve(library, "cuCtxGetId", ctxGetId);
  resolve(library, "cuCtxGetDevice", ctxGetDevice);
  resolve(library, "cuThreadExchangeStreamCaptureMode",
          threadExchangeStreamCaptureMode);
  resolve(library, "cuModuleLoadData", moduleLoadData);
  resolve(library, "cuModuleUnload", moduleUnload);
  resolve(library, "cuModuleGetFunction", moduleGetFunction);
  resolve(library, "cuFuncSetAttribute", funcSetAttribute);
  resolve(library, "cuFuncSetCacheConfig", funcSetCacheConfig);
  resolve(library, "cuMemsetD8Async", memsetD8Async);
  resolve(library, "cuTensorMapEncodeTiled", tensorMapEncodeTiled);
  resolve(library, "cuLaunchKernel", launchKernel);

  if (Result result = init(0))
    throw Error(FP8_UNAVAILABLE,
                "the CUDA driver cannot start (" + describe(result) +
                    "): check nvidia-smi and CUDA_VISIBLE_DEVICES" +
                    kWithoutGpu);
  check(driverGetVersion(&version), "query the CUDA driver");
}

const Driver &Driver::get() {
  static const Driver driver;
  return driver;
}

std::string Driver::describe(Result result) const {
  const char *name = nullptr;
  const char *text = nullptr;
  // The toolkit's stub library fails these two calls as well.
  if (getErrorName(result, &name) || getErrorString(result, &text))
    return "CUDA error " + std::to_string(result);
  return std::string(name) + ", " + text;
}

void Driver::fail(Result result, std::string_view action,
                  std::string_view subject) const {
  std::string message = "cannot " + std::string(action);
  if (!subject.empty())
    message += " '" + std::string(subject) + "'";
  throw Error(FP8_UNAVAILABLE, message + ": " + describe(result));
}

int Driver::getAttribute(Device device, DeviceAttribute attribute) const {
  int value = 0;
  check(deviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

std::string Driver::getTarget(Device device) const {
  return "sm_" + std::to_string(getAttribute(device, DeviceAttribute::Major)) +
         std::to_string(getAttribute(device, DeviceAttribute::Minor));
}

std::string Driver::getName(Device device) const {
  char name[256] = {};
  check(deviceGetName(name, sizeof(name) - 1, device), "query the GPU");
  return name;
}
