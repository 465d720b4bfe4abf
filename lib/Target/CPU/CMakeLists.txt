fp8_add_library(FP8TargetCPU
  Cast.cpp CastPlan.cpp Codegen.cpp Compile.cpp Emitter.cpp Expr.cpp Factor.cpp Isa.cpp
  PanelSums.cpp Product.cpp StreamSums.cpp Tile.cpp Update.cpp Vectors.cpp
  USES FP8Target)
