fp8_add_library(FP8TargetCPU
  Attention.cpp AttentionGrad.cpp Heads.cpp
  Cast.cpp Codegen.cpp Compile.cpp Emitter.cpp Epilogue.cpp Evaluator.cpp Expr.cpp Factor.cpp
  Groups.cpp Isa.cpp Math.cpp PanelSums.cpp Product.cpp StreamSums.cpp Sweep.cpp
  Tile.cpp Update.cpp Vectors.cpp
  USES FP8Target)
