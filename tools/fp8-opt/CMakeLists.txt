add_executable(fp8-opt fp8-opt.cpp)
target_link_libraries(fp8-opt PRIVATE FP8Pipelines FP8Upstream)
add_dependencies(fp8-opt FP8Generated)
