fp8_add_library(FP8Support OptionTable.cpp Options.cpp System.cpp)
