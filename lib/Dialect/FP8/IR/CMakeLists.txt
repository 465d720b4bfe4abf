fp8_add_library(FP8Dialect
  Codecs.cpp FP8Attention.cpp FP8Attrs.cpp FP8Ops.cpp FP8Sites.cpp Findings.cpp
  Folders.cpp Formula.cpp Layout.cpp Scaling.cpp
  USES FP8Support)
