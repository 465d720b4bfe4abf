fp8_add_library(FP8Runner INTERNAL
  Array.cpp Checks.cpp Entry.cpp Globals.cpp Inputs.cpp Lower.cpp Npy.cpp Outline.cpp Outputs.cpp
  Runner.cpp Safetensors.cpp SharedLibrary.cpp Step.cpp Translate.cpp
  USES FP8Pipelines fp8rt MLIRExecutionEngine)
