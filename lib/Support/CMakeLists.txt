fp8_add_library(FP8Support Glob.cpp Gpu.cpp Linker.cpp OptionTable.cpp Options.cpp System.cpp
  Tuning.cpp USES FP8Files)
