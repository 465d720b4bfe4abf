// Running a step that `fp8-run --emit-shared` has written.
//
// Several threads may use one step at once only through const pointers.

#ifndef FP8RT_STEP_H
#define FP8RT_STEP_H

#include "fp8rt/state.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Fp8Step Fp8Step;
/// What a step's library exports, as `fp8_step` (docs/formats.md).
typedef struct Fp8StepCode Fp8StepCode;

/// An argument or a result. The pointers live as long as their step.
typedef struct Fp8TensorInfo {
  const char *name;
  /// The type of the elements, as MLIR writes it: `f32`, `bf16`, `i64`.
  const char *type;
  /// -1 for an axis whose size may change between runs.
  const int64_t *shape;
  size_t rank;
} Fp8TensorInfo;

/// Loads a step's library, which is executable code, and makes its initial
/// state. Free `*outStep`, which is NULL on failure, with fp8StepDestroy.
///
/// Fails with FP8_IO_ERROR, FP8_INVALID_ARGUMENT for any other kind of file, or
/// FP8_UNSUPPORTED for a newer step.
FP8_API Fp8Status *fp8StepLoad(const char *path, Fp8Step **outStep);

/// The same, for code that is in the process already, and outlives the step.
FP8_API Fp8Status *fp8StepCreate(const Fp8StepCode *code, Fp8Step **outStep);

/// Accepts NULL.
FP8_API void fp8StepDestroy(Fp8Step *step);

/// The scaling state and the statistics are not among the arguments and
/// results. An index that is out of range gives a NULL name.
FP8_API size_t fp8StepGetNumArguments(const Fp8Step *step);
FP8_API Fp8TensorInfo fp8StepGetArgument(const Fp8Step *step, size_t index);
FP8_API size_t fp8StepGetNumResults(const Fp8Step *step);
FP8_API Fp8TensorInfo fp8StepGetResult(const Fp8Step *step, size_t index);

/// The scaling state, which the step owns; NULL if the module has none.
FP8_API Fp8State *fp8StepGetState(Fp8Step *step);

/// Checks the arguments' shapes, runs the step, and updates its state. The
/// arguments are only read. The step owns the results, until its next
/// successful run has ended: so they may be that run's arguments.
///
/// On failure the state, `outResults` and the earlier results are as they were.
/// A check in the module that fails gives FP8_INVALID_ARGUMENT.
FP8_API Fp8Status *fp8StepRun(Fp8Step *step, const Fp8Buffer *arguments,
                              size_t numArguments, Fp8Buffer *outResults,
                              size_t numResults);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_STEP_H
