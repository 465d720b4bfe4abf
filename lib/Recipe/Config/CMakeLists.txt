fp8_add_library(FP8Config Accelerate.cpp Config.cpp DeepSpeed.cpp Gaudi.cpp Json.cpp Megatron.cpp
  RecipeFile.cpp Settings.cpp Shell.cpp ShellCommands.cpp ShellConditions.cpp ShellWords.cpp Text.cpp
  Tree.cpp Yaml.cpp USES FP8Support)
