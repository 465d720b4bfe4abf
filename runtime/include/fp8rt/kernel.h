// Loading and launching the kernels that fp8-opt compiles.

#ifndef FP8RT_KERNEL_H
#define FP8RT_KERNEL_H

#include "fp8rt/status.h"
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Fp8Kernel Fp8Kernel;

/// A dense, row-major tensor in the memory of the kernel's device.
typedef struct Fp8Buffer {
  void *data;
  const int64_t *shape;
  size_t rank;
} Fp8Buffer;

/// Loads a kernel image (docs/formats.md), which is executable code. The bytes
/// are copied. Free `*outKernel` with fp8KernelDestroy.
///
/// On failure `*outKernel` is NULL: FP8_INVALID_ARGUMENT for a malformed image,
/// FP8_UNSUPPORTED for one that this machine cannot run, FP8_UNAVAILABLE if it
/// needs a CUDA driver and there is none.
FP8_API Fp8Status *fp8KernelLoad(const void *image, size_t imageSize,
                                 Fp8Kernel **outKernel);

/// Runs the kernel on its inputs and then its outputs, after checking their
/// shapes. A CUDA kernel is queued on `stream`, a CUstream; a CPU kernel
/// ignores it and has finished on return.
///
/// The stream's context must be current in the calling thread. A kernel's first
/// launch in a context loads its code, which then stays until the context ends.
/// Any launch can be captured in a CUDA graph.
///
/// Several threads may launch one kernel at once.
FP8_API Fp8Status *fp8KernelLaunch(const Fp8Kernel *kernel,
                                   const Fp8Buffer *buffers, size_t numBuffers,
                                   void *stream);

/// Accepts NULL.
FP8_API void fp8KernelDestroy(Fp8Kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_KERNEL_H
