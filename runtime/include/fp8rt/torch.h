// The kernel of PyTorch's op `fp8opt::launch(Tensor[] inputs, str kernel)`. It
// uses PyTorch's stable C interface, so one libfp8rt serves every release.

#ifndef FP8RT_TORCH_H
#define FP8RT_TORCH_H

#include "fp8rt/status.h"
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Returns the address of one of libtorch's C functions, or NULL.
typedef void *(*Fp8TorchFind)(const char *name);
/// Makes the context of a CUDA device current in the calling thread.
typedef void (*Fp8TorchEnter)(int32_t device);

/// Implements the op, which must have been defined. Call it once. Both
/// functions must stay valid; `enter` is called before a thread's first launch
/// on a GPU. CPU kernels run on PyTorch's own threads.
///
/// Fails with FP8_UNSUPPORTED if PyTorch lacks a function.
FP8_API Fp8Status *fp8TorchRegister(Fp8TorchFind find, Fp8TorchEnter enter);

/// Lets the op launch a kernel image as `name`, until the process ends. The
/// bytes are copied, and loaded at the first launch. A name that is taken keeps
/// its image. Several threads may call this at once.
FP8_API Fp8Status *fp8TorchAddKernel(const char *name, const void *image,
                                     size_t imageSize);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_TORCH_H
