fp8_add_library(FP8TargetTriton
  EmitAttention.cpp Groups.cpp PlanAttention.cpp
  Compile.cpp EmitCast.cpp EmitProduct.cpp EmitUpdate.cpp Evaluator.cpp Math.cpp Needs.cpp Plan.cpp
  PlanCast.cpp PlanProduct.cpp PrintFormula.cpp Problem.cpp Verify.cpp Writer.cpp
  USES FP8Target FP8TargetCPU)
