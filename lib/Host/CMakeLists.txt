fp8_add_library(FP8Host
  StableHLO/Arithmetic.cpp StableHLO/Grouped.cpp
  Entries.cpp Foreign.cpp Globals.cpp Groups.cpp Host.cpp HostBuilder.cpp Names.cpp Rebuild.cpp
  Linalg/Arithmetic.cpp Linalg/Builder.cpp Linalg/Forms.cpp Linalg/Launch.cpp Linalg/Normalize.cpp
  Linalg/Products.cpp Linalg/Reader.cpp Linalg/Regions.cpp Linalg/TmTensor.cpp
  Linalg/Lookups.cpp Linalg/TmTensorSyntax.cpp
  StableHLO/Builder.cpp StableHLO/Ragged.cpp StableHLO/Reader.cpp StableHLO/Regions.cpp
  StableHLO/Collectives.cpp StableHLO/Links.cpp StableHLO/Placement.cpp StableHLO/StandIns.cpp
  StableHLO/Cudnn.cpp StableHLO/Library.cpp StableHLO/Syntax.cpp StableHLO/Verify.cpp
  USES FP8Dialect)
