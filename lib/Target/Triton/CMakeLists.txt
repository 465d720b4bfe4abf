fp8_add_library(FP8TargetTriton
  Compile.cpp EmitCast.cpp EmitProduct.cpp EmitUpdate.cpp Plan.cpp PrintFormula.cpp Writer.cpp
  USES FP8Target)
