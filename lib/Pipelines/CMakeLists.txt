fp8_add_library(FP8Pipelines Nesting.cpp OpList.cpp Pipeline.cpp Text.cpp
  USES FP8Conversion FP8Transforms)
