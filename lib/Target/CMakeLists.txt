fp8_add_library(FP8Target Backend.cpp USES FP8Dialect)
add_subdirectory(Triton)
add_subdirectory(CPU)
