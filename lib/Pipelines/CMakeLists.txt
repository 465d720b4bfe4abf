fp8_add_library(FP8Pipelines Input.cpp Pipeline.cpp USES FP8Conversion FP8Transforms)
