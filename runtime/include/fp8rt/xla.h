// XLA FFI handlers for the custom calls in a compiled module. They are in
// libfp8rt only if jaxlib's headers were found when it was built.

#ifndef FP8RT_XLA_H
#define FP8RT_XLA_H

#include "fp8rt/status.h"

#ifdef __cplusplus
extern "C" {
#endif

struct XLA_FFI_CallFrame;
struct XLA_FFI_Error;

/// Register as `fp8_launch_cpu`, for the instantiate and execute stages.
FP8_API struct XLA_FFI_Error *fp8XlaLaunchCpu(struct XLA_FFI_CallFrame *frame);

/// Register as `fp8_launch_cuda`, for the instantiate, initialize and execute
/// stages. Its launches can be captured in a command buffer.
FP8_API struct XLA_FFI_Error *fp8XlaLaunchCuda(struct XLA_FFI_CallFrame *frame);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_XLA_H
