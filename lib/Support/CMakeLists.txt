fp8_add_library(FP8Support Glob.cpp OptionTable.cpp Options.cpp System.cpp)
