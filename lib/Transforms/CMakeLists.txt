fp8_add_library(FP8Transforms FormKernels.cpp USES FP8Host)
