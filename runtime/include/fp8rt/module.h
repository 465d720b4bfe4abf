// What the code of a compiled linalg module calls (docs/formats.md). A host
// that uses step.h needs none of it.

#ifndef FP8RT_MODULE_H
#define FP8RT_MODULE_H

#include "fp8rt/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Runs a kernel. `*kernel` starts as NULL, and keeps the loaded image between
/// calls. `table` has each buffer's address, its rank, and its axes' sizes.
///
/// Under fp8StepRun, a failure ends the step. Elsewhere it is kept for
/// fp8ModuleTakeStatus, and the thread's launches are skipped until then.
FP8_API void fp8ModuleLaunch(Fp8Kernel **kernel, const void *image,
                             int64_t imageSize, const int64_t *table,
                             int64_t numBuffers);

/// The calling thread's first failed launch since the last call, or NULL. A
/// host that lowers a module by itself calls this after each step.
FP8_API Fp8Status *fp8ModuleTakeStatus(void);

/// Only for the code that fp8-run generates, under fp8StepRun. The step owns
/// the memory. fp8ModuleFail, and running out of memory, end the step.
FP8_API void *fp8ModuleAllocate(size_t size);
FP8_API void fp8ModuleFree(void *memory);
FP8_API void fp8ModuleFail(const char *message);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_MODULE_H
