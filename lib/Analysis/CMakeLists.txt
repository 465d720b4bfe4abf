fp8_add_library(FP8Analysis
  Attention/Bands.cpp Attention/Bounds.cpp Attention/Fit.cpp Attention/Form.cpp
  Attention/Layouts.cpp Attention/Pairs.cpp Attention/Rows.cpp
  Flow.cpp LayerKinds.cpp Layers.cpp
  Missed.cpp Names.cpp Numbering.cpp Origin.cpp Roles.cpp SiteMarks.cpp SiteNames.cpp Sites.cpp
  Shardings.cpp Sources.cpp Weights.cpp
  Optimizer/Adam.cpp Optimizer/Lineage.cpp Optimizer/Parameters.cpp Optimizer/Uses.cpp
  USES FP8Host)
