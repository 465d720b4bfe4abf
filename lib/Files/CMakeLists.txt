add_library(FP8Files STATIC Checksum.cpp Replace.cpp)
target_include_directories(FP8Files PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(FP8Files PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_property(GLOBAL APPEND PROPERTY FP8_LIBRARIES FP8Files)
