// Scaling state in host memory, and its files (docs/formats.md).
//
// Several threads may use one state at once only through const pointers. A
// function that fails leaves its state, and any file, as they were.

#ifndef FP8RT_STATE_H
#define FP8RT_STATE_H

#include "fp8rt/kernel.h"
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Fp8State Fp8State;

/// The state of one quantized tensor. The text lives as long as its state.
typedef struct Fp8Slot {
  const char *site;
  const char *tensor;
  const char *format;
  /// False until a step sets the scale, which reads as 1 until then.
  bool isUpdated;
} Fp8Slot;

/// Makes the initial state for `layout`, the JSON text in a compiled module's
/// `fp8.state_layout`. Free `*outState`, which is NULL on failure, with
/// fp8StateDestroy.
FP8_API Fp8Status *fp8StateCreate(const char *layout, size_t layoutSize,
                                  Fp8State **outState);

/// Makes a state from a file alone, with the layout that it was saved with.
/// Fails with FP8_IO_ERROR, FP8_INVALID_ARGUMENT for a damaged file, or
/// FP8_UNSUPPORTED for a newer one.
FP8_API Fp8Status *fp8StateCreateFromFile(const char *path,
                                          Fp8State **outState);

/// Accepts NULL.
FP8_API void fp8StateDestroy(Fp8State *state);

/// The layout as JSON text, which lives as long as `state`.
FP8_API const char *fp8StateGetLayout(const Fp8State *state);

/// The buffers are the module's state arguments, in order. Copy each step's
/// state results back into them. Their addresses never change. An index that
/// is out of range gives a buffer with no data.
FP8_API size_t fp8StateGetNumBuffers(const Fp8State *state);
FP8_API Fp8Buffer fp8StateGetBuffer(Fp8State *state, size_t index);

/// Slots are numbered through all groups, in the layout's order. An index that
/// is out of range gives a slot with a NULL site.
FP8_API size_t fp8StateGetNumSlots(const Fp8State *state);
FP8_API Fp8Slot fp8StateGetSlot(const Fp8State *state, size_t index);

/// For each slot of `state`, writes the number of the slot of `source` that has
/// its site and tensor, or -1. A site whose path differs only by leading
/// components matches, if it does so uniquely. Where the two keep a slot for
/// different numbers of ranks, the match is the first rank's.
///
/// Fails with FP8_MISMATCH if a match is ambiguous or has another format, or if
/// it has another history length or number of ranks and the graph of `state`
/// updates it.
FP8_API Fp8Status *fp8StateMatch(const Fp8State *state, const Fp8State *source,
                                 int64_t *outSlots);

/// Copies the slots that fp8StateMatch finds, and resets the others. Also fails
/// with FP8_MISMATCH if `source` lacks a whole site, or has a site that `state`
/// lacks; a graph that only reads its state may leave sites unused. If
/// it has another number of ranks, it gets the least of their scales, and so do
/// the inputs of a weight that it uses less often than `source` does.
FP8_API Fp8Status *fp8StateAssign(Fp8State *state, const Fp8State *source);

/// fp8StateCreateFromFile, then fp8StateAssign.
FP8_API Fp8Status *fp8StateLoad(Fp8State *state, const char *path);

/// Replaces the file atomically, and has flushed it to the disk on return.
/// Fails with FP8_INVALID_ARGUMENT if a scale is negative or not finite, or if
/// no scale was ever updated and the file holds some that were.
FP8_API Fp8Status *fp8StateSave(const Fp8State *state, const char *path);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_STATE_H
