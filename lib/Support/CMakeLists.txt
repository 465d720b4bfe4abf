fp8_add_library(FP8Support Glob.cpp Linker.cpp OptionTable.cpp Options.cpp System.cpp
  USES FP8Files)
