fp8_add_library(FP8Conversion CompileKernels.cpp ConvertToHost.cpp Cudnn.cpp Dissolve.cpp
  Libraries.cpp PlaceProducts.cpp Portable.cpp PortableAttention.cpp PortableGroups.cpp
  USES FP8Host FP8Target FP8TargetCPU FP8TargetTriton)
