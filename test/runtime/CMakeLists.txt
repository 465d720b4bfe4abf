find_package(GTest REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# libfp8rt exports only its C API, so the shape checks are built in a second time.
set(internals ${PROJECT_SOURCE_DIR}/runtime/lib)
add_executable(fp8rt-test KernelTest.cpp StateTest.cpp StatsTest.cpp StepTest.cpp
  ${internals}/Json.cpp ${internals}/Signature.cpp)
target_include_directories(fp8rt-test PRIVATE ${internals} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fp8rt-test PRIVATE fp8rt GTest::gtest_main nlohmann_json::nlohmann_json)
set_target_properties(fp8rt-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(fp8rt-test PRIVATE -O0)
target_compile_definitions(fp8rt-test PRIVATE FP8_TEST_DATA="${PROJECT_SOURCE_DIR}/test/data")
add_test(NAME runtime COMMAND fp8rt-test)

add_executable(fp8rt-c-test Headers.c)
target_link_libraries(fp8rt-c-test PRIVATE fp8rt)
target_compile_options(fp8rt-c-test PRIVATE -std=c99 -pedantic-errors)
set_target_properties(fp8rt-c-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME runtime-c COMMAND fp8rt-c-test)
add_subdirectory(cuda)
add_subdirectory(cpu)
