cmake_minimum_required(VERSION 3.22)
project(train C)

find_package(FP8 0.1 REQUIRED COMPONENTS Runtime)
add_executable(train train.c)
target_link_libraries(train PRIVATE FP8::Runtime)
