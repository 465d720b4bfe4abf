add_executable(fp8-opt fp8-opt/fp8-opt.cpp)
target_link_libraries(fp8-opt PRIVATE FP8Pipelines FP8Upstream)

add_executable(fp8-run fp8-run/fp8-run.cpp)
target_link_libraries(fp8-run PRIVATE FP8Runner FP8Upstream)

# With MLIR's archives, a plugin would bring a second MLIR into mlir-opt.
if(FP8_SHARED_MLIR AND NOT SKBUILD)
  add_library(FP8Plugin MODULE plugin/Plugin.cpp)
  target_link_libraries(FP8Plugin PRIVATE FP8Pipelines FP8Upstream)
  target_precompile_headers(FP8Plugin REUSE_FROM FP8Headers)
endif()
