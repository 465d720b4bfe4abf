// All passes, for their registration and their page in the manual.

#ifndef FP8_PIPELINES_PASSES_TD
#define FP8_PIPELINES_PASSES_TD

include "fp8/Conversion/Passes.td"
include "fp8/Transforms/Passes.td"

#endif // FP8_PIPELINES_PASSES_TD
