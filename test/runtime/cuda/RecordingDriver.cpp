#include "RecordingDriver.h"
#include <atomic>
#include <cuda.h>

static std::atomic<RecordingHandler> currentHandler;

void recordingSetHandler(RecordingHandler handler) { currentHandler = handler; }

int recordingForward(const char *name, const uint64_t *arguments,
                     size_t count) {
  RecordingHandler handler = currentHandler;
  return handler ? handler(name, arguments, count) : CUDA_ERROR_NO_DEVICE;
}

// Inside extern "C", a prototype that differs from cuda.h's does not compile.
#define CALL(name, parameters, ...)                                            \
  extern "C" CUresult name parameters {                                        \
    return static_cast<CUresult>(forwardCall(__func__, ##__VA_ARGS__));        \
  }

// What libfp8rt calls.
CALL(cuInit, (unsigned flags), flags)
CALL(cuDriverGetVersion, (int *version), version)
CALL(cuGetErrorName, (CUresult error, const char **name), error, name)
CALL(cuGetErrorString, (CUresult error, const char **text), error, text)
CALL(cuDeviceGetCount, (int *count), count)
CALL(cuDeviceGet, (CUdevice * device, int ordinal), device, ordinal)
CALL(cuDeviceGetName, (char *name, int length, CUdevice device), name, length,
     device)
CALL(cuDeviceGetAttribute,
     (int *value, CUdevice_attribute attribute, CUdevice device), value,
     attribute, device)
CALL(cuCtxGetCurrent, (CUcontext * context), context)
CALL(cuCtxGetId, (CUcontext context, unsigned long long *id), context, id)
CALL(cuCtxGetDevice, (CUdevice * device), device)
CALL(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), mode)
CALL(cuModuleLoadData, (CUmodule * module, const void *image), module, image)
CALL(cuModuleUnload, (CUmodule module), module)
CALL(cuModuleGetFunction,
     (CUfunction * function, CUmodule module, const char *name), function,
     module, name)
CALL(cuFuncSetAttribute,
     (CUfunction function, CUfunction_attribute attribute, int value), function,
     attribute, value)
CALL(cuFuncSetCacheConfig, (CUfunction function, CUfunc_cache config), function,
     config)
CALL(cuMemsetD8Async,
     (CUdeviceptr address, unsigned char value, size_t count, CUstream stream),
     address, value, count, stream)
CALL(cuTensorMapEncodeTiled,
     (CUtensorMap * map, CUtensorMapDataType type, cuuint32_t rank,
      void *address, const cuuint64_t *lengths, const cuuint64_t *strides,
      const cuuint32_t *box, const cuuint32_t *steps,
      CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
      CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill),
     map, type, rank, address, lengths, strides, box, steps, interleave,
     swizzle, promotion, fill)
CALL(cuLaunchKernel,
     (CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
      unsigned blockX, unsigned blockY, unsigned blockZ, unsigned shared,
      CUstream stream, void **parameters, void **extra),
     function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, stream,
     parameters, extra)

// What `make gpu-check` calls besides.
CALL(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), context,
     device)
CALL(cuCtxSetCurrent, (CUcontext context), context)
CALL(cuCtxSynchronize, ())
CALL(cuMemAlloc, (CUdeviceptr * address, size_t count), address, count)
CALL(cuMemFree, (CUdeviceptr address), address)
CALL(cuMemcpyHtoD, (CUdeviceptr to, const void *from, size_t count), to, from,
     count)
CALL(cuMemcpyDtoH, (void *to, CUdeviceptr from, size_t count), to, from, count)
CALL(cuMemcpyDtoDAsync,
     (CUdeviceptr to, CUdeviceptr from, size_t count, CUstream stream), to,
     from, count, stream)
CALL(cuStreamCreate, (CUstream * stream, unsigned flags), stream, flags)
CALL(cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode), stream,
     mode)
CALL(cuStreamEndCapture, (CUstream stream, CUgraph *graph), stream, graph)
CALL(cuGraphInstantiate,
     (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
     executable, graph, flags)
CALL(cuGraphLaunch, (CUgraphExec executable, CUstream stream), executable,
     stream)
CALL(cuGraphExecDestroy, (CUgraphExec executable), executable)
CALL(cuGraphDestroy, (CUgraph graph), graph)
