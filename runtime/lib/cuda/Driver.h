// The few CUDA driver calls that launching needs. They are declared here and
// found at run time, so that libfp8rt builds and loads without CUDA.

#ifndef FP8RT_LIB_CUDA_DRIVER_H
#define FP8RT_LIB_CUDA_DRIVER_H

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fp8rt::cuda {

using Result = int;
using Device = int;
using Context = struct ContextState *;
using Module = struct ModuleState *;
using Function = struct FunctionState *;

// The values are those of cuda.h.
enum class DeviceAttribute : int {
  Processors = 16,
  Major = 75,
  Minor = 76,
  SharedOptIn = 97
};
enum class FunctionAttribute : int { MaxDynamicShared = 8 };
enum class CacheConfig : int { PreferShared = 1 };
enum class CaptureMode : int { Relaxed = 2 };
enum class MapType : int { Bytes = 0 };
enum class Interleave : int { None = 0 };
enum class Swizzle : int { None, Bytes32, Bytes64, Bytes128 };
enum class Promotion : int { Bytes128 = 2 };
enum class Fill : int { Zeros = 0 };

struct alignas(128) TensorMap {
  uint64_t words[16];
};

/// Each member is the call of that name with a `cu` in front. Where cuda.h
/// renames a call to `_v2`, that name must be resolved; it renames none of
/// these.
struct Driver {
  /// Loads and starts the driver on first use. Throws Error.
  static const Driver &get();

  /// Unless `result` is success, throws an Error: "cannot <action> <subject>".
  void check(Result result, std::string_view action,
             std::string_view subject = {}) const {
    if (result != 0)
      fail(result, action, subject);
  }

  int getAttribute(Device device, DeviceAttribute attribute) const;
  /// The `target` option that serves `device`, such as "sm_90".
  std::string getTarget(Device device) const;
  std::string getName(Device device) const;

  /// The newest CUDA that the driver serves, such as 12080 for 12.8.
  int version = 0;

  Result (*init)(unsigned flags);
  Result (*driverGetVersion)(int *version);
  Result (*getErrorName)(Result error, const char **name);
  Result (*getErrorString)(Result error, const char **text);
  Result (*deviceGetCount)(int *count);
  Result (*deviceGet)(Device *device, int ordinal);
  Result (*deviceGetName)(char *name, int length, Device device);
  Result (*deviceGetAttribute)(int *value, DeviceAttribute attribute,
                               Device device);
  Result (*ctxGetCurrent)(Context *context);
  Result (*ctxGetId)(Context context, unsigned long long *id);
  Result (*ctxGetDevice)(Device *device);
  Result (*threadExchangeStreamCaptureMode)(CaptureMode *mode);
  Result (*moduleLoadData)(Module *module, const void *image);
  Result (*moduleUnload)(Module module);
  Result (*moduleGetFunction)(Function *function, Module module,
                              const char *name);
  Result (*funcSetAttribute)(Function function, FunctionAttribute attribute,
                             int value);
  Result (*funcSetCacheConfig)(Function function, CacheConfig config);
  Result (*memsetD8Async)(unsigned long long address, unsigned char value,
                          size_t count, void *stream);
  Result (*tensorMapEncodeTiled)(TensorMap *map, MapType type, uint32_t rank,
                                 void *address, const uint64_t *lengths,
                                 const uint64_t *strides, const uint32_t *box,
                                 const uint32_t *steps, Interleave interleave,
                                 Swizzle swizzle, Promotion promotion,
                                 Fill fill);
  Result (*launchKernel)(Function function, unsigned gridX, unsigned gridY,
                         unsigned gridZ, unsigned blockX, unsigned blockY,
                         unsigned blockZ, unsigned sharedBytes, void *stream,
                         void **parameters, void **extra);

private:
  Driver();
  std::string describe(Result result) const;
  [[noreturn]] void fail(Result result, std::string_view action,
                         std::string_view subject) const;
};

} // namespace fp8rt::cuda

#endif // FP8RT_LIB_CUDA_DRIVER_H
