cmake_minimum_required(VERSION 3.22)
project(my-compiler CXX)

find_package(FP8 0.1 REQUIRED)
add_executable(my-compiler my-compiler.cpp)
target_link_libraries(my-compiler PRIVATE FP8::Pipelines)
