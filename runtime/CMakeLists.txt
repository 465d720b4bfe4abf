# libfp8rt links neither LLVM nor Python.
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)

add_library(fp8rt SHARED lib/Status.cpp)
target_include_directories(fp8rt PUBLIC include PRIVATE lib)
target_link_libraries(fp8rt PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(fp8rt PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
