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

# The GPU kit's compiler. It holds only the parts of MLIR and LLVM that the pipeline uses, which are
# a fifth of what the shared libraries would add to a kit.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX "Test|CAPI")
get_property(ours GLOBAL PROPERTY FP8_LIBRARIES)
foreach(library ${ours})
  list(APPEND archives $<TARGET_FILE:${library}>)
endforeach()
add_executable(fp8-opt-kit EXCLUDE_FROM_ALL fp8-opt/fp8-opt.cpp)
add_dependencies(fp8-opt-kit FP8Pipelines)
target_compile_definitions(fp8-opt-kit PRIVATE FP8_PIPELINE_ONLY)
target_compile_options(fp8-opt-kit PRIVATE
  $<TARGET_PROPERTY:FP8Upstream,INTERFACE_COMPILE_OPTIONS>)
set_target_properties(fp8-opt-kit PROPERTIES LINK_DEPENDS "${archives}")
target_link_options(fp8-opt-kit PRIVATE -fuse-ld=lld -s LINKER:--gc-sections,--as-needed)
target_link_libraries(fp8-opt-kit PRIVATE ${archives} -l:libz.so.1 -l:libzstd.so.1)
