find_package(GTest REQUIRED)

add_executable(fp8-config-test FilesTest.cpp ScriptTest.cpp SourcesTest.cpp)
target_link_libraries(fp8-config-test PRIVATE FP8Config FP8Upstream GTest::gtest_main)
set_target_properties(fp8-config-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(fp8-config-test PRIVATE FP8_TEST_DATA="${PROJECT_SOURCE_DIR}/test/data")
add_test(NAME config COMMAND fp8-config-test)
