fp8_add_library(FP8Config Accelerate.cpp Config.cpp DeepSpeed.cpp Gaudi.cpp Megatron.cpp
  RecipeFile.cpp Settings.cpp Shell.cpp ShellConditions.cpp ShellWords.cpp Text.cpp Tree.cpp
  USES FP8Support)
