fp8_add_library(FP8Pipelines KeepNames.cpp Nesting.cpp OpList.cpp Pipeline.cpp Text.cpp
  USES FP8Conversion FP8Transforms)
