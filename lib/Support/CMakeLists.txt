fp8_add_library(FP8Support Formats.cpp Glob.cpp Json.cpp Linker.cpp ModuleOptions.cpp
  OptionTable.cpp Options.cpp System.cpp Targets.cpp Tuning.cpp USES FP8Files)
