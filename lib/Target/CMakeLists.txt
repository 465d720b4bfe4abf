fp8_add_library(FP8Target Attention.cpp Image.cpp Signature.cpp Sweeps.cpp USES FP8Dialect)
add_subdirectory(Triton)
add_subdirectory(CPU)
