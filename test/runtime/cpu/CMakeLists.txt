find_package(Threads REQUIRED)

add_executable(fp8rt-cpu-test ThreadPoolTest.cpp ${PROJECT_SOURCE_DIR}/runtime/lib/cpu/ThreadPool.cpp)
target_include_directories(fp8rt-cpu-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime/lib)
target_link_libraries(fp8rt-cpu-test PRIVATE GTest::gtest_main Threads::Threads)
set_target_properties(fp8rt-cpu-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(fp8rt-cpu-test PRIVATE -O0)
add_test(NAME runtime-cpu COMMAND fp8rt-cpu-test)
