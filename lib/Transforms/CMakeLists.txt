fp8_add_library(FP8Transforms
  ApplyRecipe/ApplyRecipe.cpp ApplyRecipe/Attention.cpp ApplyRecipe/Caster.cpp
  ApplyRecipe/Outcome.cpp ApplyRecipe/Rewriter.cpp ApplyRecipe/Transfers.cpp
  ApplyRecipe/Arranger.cpp ApplyRecipe/FusedAttention.cpp ApplyRecipe/WeightOnly.cpp
  FormKernels/Attention.cpp FormKernels/Parts.cpp
  MarkSites.cpp Prepare.cpp Residuals.cpp Selection.cpp StoredWeights.cpp
  Select/Cost.cpp Select/Select.cpp Select/Selector.cpp
  FormKernels/Body.cpp FormKernels/Cone.cpp FormKernels/Domain.cpp FormKernels/FormKernels.cpp
  FormKernels/Funnels.cpp FormKernels/Graph.cpp FormKernels/Grouper.cpp FormKernels/Groups.cpp
  FormKernels/Outline.cpp FormKernels/Partition.cpp FormKernels/Traffic.cpp FormKernels/Widen.cpp
  FoldConstants.cpp InlineCalls.cpp JoinProducts.cpp Normalize.cpp ReadScopes.cpp RemoveDeadCode.cpp
  Devices/Gathers.cpp Devices/NarrowCollectives.cpp Devices/Ranks.cpp
  Devices/KeepUnreduced.cpp Devices/Split.cpp Devices/StateGroups.cpp Devices/Sums.cpp Devices/Traffic.cpp
  PackOptimizer/Branches.cpp PackOptimizer/Decay.cpp
  PackOptimizer/Gradients.cpp PackOptimizer/Kernels.cpp
  PackOptimizer/PackOptimizer.cpp PackOptimizer/Partitioner.cpp PackOptimizer/Signature.cpp
  PackOptimizer/Rounding.cpp PackOptimizer/Storage.cpp PackOptimizer/Update.cpp
  Collector.cpp RecordStats.cpp ReuseWeights.cpp ThreadState.cpp
  Search/Candidates.cpp Search/PriceSites.cpp Search/TapSites.cpp
  WriteReport/Merge.cpp WriteReport/WriteReport.cpp
  USES FP8Analysis FP8Recipe FP8Report)
