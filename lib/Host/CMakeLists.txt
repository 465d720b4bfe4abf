fp8_add_library(FP8Host
  Host.cpp HostBuilder.cpp
  StableHLO/Arithmetic.cpp
  StableHLO/Builder.cpp StableHLO/Ragged.cpp StableHLO/Reader.cpp StableHLO/Regions.cpp
  StableHLO/StandIns.cpp
  StableHLO/Syntax.cpp StableHLO/Verify.cpp
  USES FP8Dialect)
