set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(targets CompilerTargets.cpp Driver.cpp RuntimeTargets.cpp)
include_directories(${PROJECT_SOURCE_DIR}/lib ../runtime/cuda)

# Runs each target once on its corpus, with any compiler and no instrumentation. Only a library
# can use the precompiled header.
fp8_add_library(FP8FuzzTargets INTERNAL ${targets} USES FP8Report FP8Runner recording-driver)
add_executable(fp8-fuzz-replay ${PROJECT_BINARY_DIR}/pch.cpp)
target_link_libraries(fp8-fuzz-replay PRIVATE FP8FuzzTargets)
add_test(NAME fuzz-corpus COMMAND fp8-fuzz-replay ${CMAKE_CURRENT_SOURCE_DIR}/corpus)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

# Only the parsers are instrumented. The linker takes them in place of the libraries' copies.
file(GLOB config ${PROJECT_SOURCE_DIR}/lib/Recipe/Config/*.cpp)
set(parsers Support/Glob.cpp Support/Options.cpp Pipelines/Nesting.cpp Pipelines/Text.cpp
  Host/StableHLO/Collectives.cpp Host/StableHLO/Placement.cpp Host/StableHLO/Syntax.cpp
  Host/StableHLO/Verify.cpp Runner/Array.cpp Runner/Npy.cpp Runner/Safetensors.cpp
  Support/Tuning.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/lib/)
set(runtime File.cpp Json.cpp Kernel.cpp SharedObject.cpp Signature.cpp State.cpp StateFile.cpp
  StateLayout.cpp Status.cpp cpu/CpuLauncher.cpp cpu/ThreadPool.cpp cuda/CudaLauncher.cpp
  cuda/Descriptor.cpp cuda/Driver.cpp cuda/Program.cpp)
list(TRANSFORM runtime PREPEND ${PROJECT_SOURCE_DIR}/runtime/lib/)
list(APPEND runtime ${PROJECT_SOURCE_DIR}/lib/Files/Safetensors.cpp)
file(GLOB report ${PROJECT_SOURCE_DIR}/lib/Report/*.cpp)

find_package(nlohmann_json 3 REQUIRED)
add_library(fp8rt-fuzzed OBJECT EXCLUDE_FROM_ALL ${runtime} ${report})
target_include_directories(fp8rt-fuzzed PRIVATE $<TARGET_PROPERTY:fp8rt,INCLUDE_DIRECTORIES>
  $<TARGET_PROPERTY:FP8Report,INCLUDE_DIRECTORIES>)
target_link_libraries(fp8rt-fuzzed PRIVATE FP8Files nlohmann_json::nlohmann_json)
target_compile_options(fp8rt-fuzzed PRIVATE -O1)
target_precompile_headers(fp8rt-fuzzed PRIVATE <nlohmann/json.hpp>)

add_executable(fp8-fuzz EXCLUDE_FROM_ALL ${targets} ${config} ${parsers})
target_compile_definitions(fp8-fuzz PRIVATE FP8_LIBFUZZER)
target_precompile_headers(fp8-fuzz PRIVATE $<TARGET_PROPERTY:FP8Headers,PRECOMPILE_HEADERS>)
target_link_libraries(fp8-fuzz PRIVATE fp8rt-fuzzed FP8Runner FP8Upstream recording-driver)
target_link_options(fp8-fuzz PRIVATE -fsanitize=fuzzer,address,undefined)

foreach(target fp8rt-fuzzed fp8-fuzz)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link,address,undefined
    -fno-sanitize-recover=all -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  # The linter would check each file twice.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
