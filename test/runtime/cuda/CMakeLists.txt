# Triton's wheel holds NVIDIA's cuda.h, so the tests need no toolkit either.
execute_process(
  COMMAND ${FP8_PYTHON} -c
    "import importlib.util as u; print(u.find_spec('triton').submodule_search_locations[0])"
  OUTPUT_VARIABLE triton OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(FP8_CUDA_INCLUDE_DIR cuda.h HINTS ${triton}/backends/nvidia/include)
if(NOT FP8_CUDA_INCLUDE_DIR OR NOT FP8_XLA_INCLUDE_DIR)
  message(STATUS "${FP8_PYTHON} lacks Triton or jaxlib: the CUDA launcher will not be tested")
  return()
endif()

# It stays out of lib/, where something might take it for the real driver.
add_library(recording-driver SHARED RecordingDriver.cpp XlaOnCpu.cpp)
target_include_directories(recording-driver SYSTEM PUBLIC
  ${FP8_CUDA_INCLUDE_DIR} ${FP8_XLA_INCLUDE_DIR})
set_target_properties(recording-driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(fp8rt-cuda-test LauncherTest.cpp)
target_include_directories(fp8rt-cuda-test PRIVATE ..)
target_link_libraries(fp8rt-cuda-test PRIVATE fp8rt recording-driver GTest::gtest_main)
set_target_properties(fp8rt-cuda-test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(fp8rt-cuda-test PRIVATE -O0)
add_test(NAME cuda-launcher COMMAND fp8rt-cuda-test)
