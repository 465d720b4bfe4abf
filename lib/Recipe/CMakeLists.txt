fp8_add_library(FP8Recipe Recipe.cpp USES FP8Config FP8Dialect)
