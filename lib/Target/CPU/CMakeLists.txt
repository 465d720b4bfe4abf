fp8_add_library(FP8TargetCPU
  Cast.cpp Codegen.cpp Compile.cpp Emitter.cpp Epilogue.cpp Evaluator.cpp Expr.cpp Factor.cpp
  Isa.cpp Math.cpp PanelSums.cpp Product.cpp StreamSums.cpp Sweep.cpp
  Tile.cpp Update.cpp Vectors.cpp
  USES FP8Target)
