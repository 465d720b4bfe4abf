// Statistics over a run, and reports for people (docs/statistics.md).
//
// Several threads may use one object at once only through const pointers. Each
// `*outText` is NULL on failure, and otherwise text to free with
// fp8TextDestroy.

#ifndef FP8RT_REPORT_H
#define FP8RT_REPORT_H

#include "fp8rt/step.h"

#ifdef __cplusplus
extern "C" {
#endif

/// What each tensor has lost to FP8. Its size does not grow with the steps.
typedef struct Fp8Stats Fp8Stats;

/// Free `*outStats`, which is NULL on failure, with fp8StatsDestroy.
FP8_API Fp8Status *fp8StatsCreate(Fp8Stats **outStats);
/// Accepts NULL.
FP8_API void fp8StatsDestroy(Fp8Stats *stats);

/// Adds one step: the `count` values of a module's `fp8.stats` result, and its
/// `fp8.stats_layout`. Tensors go by name, so several modules may add to one
/// object. A failure changes nothing.
FP8_API Fp8Status *fp8StatsAdd(Fp8Stats *stats, const char *layout,
                               size_t layoutSize, const float *values,
                               size_t count);

/// A JSON list of the tensors, worst first: a report's `stats`.
FP8_API Fp8Status *fp8StatsDescribe(const Fp8Stats *stats, char **outText);

/// The report of the step's module, as JSON. Under `stats`, it covers all runs
/// so far. Fails with FP8_INVALID_ARGUMENT if fp8-opt did not make the module.
FP8_API Fp8Status *fp8StepGetReport(const Fp8Step *step, char **outText);

/// A few lines for a terminal, from a report's JSON text.
FP8_API Fp8Status *fp8ReportSummarize(const char *report, size_t reportSize,
                                      char **outText);

/// Replaces the file atomically: by the report itself if `path` ends in .json,
/// or by one self-contained page if it ends in .html.
FP8_API Fp8Status *fp8ReportSave(const char *report, size_t reportSize,
                                 const char *path);

/// A table of each slot's scale, amax and steps, for a terminal.
FP8_API Fp8Status *fp8StateSummarize(const Fp8State *state, char **outText);

/// Accepts NULL.
FP8_API void fp8TextDestroy(char *text);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_REPORT_H
