find_package(nlohmann_json 3 REQUIRED)

add_library(FP8Files STATIC Checksum.cpp Replace.cpp Safetensors.cpp)
target_link_libraries(FP8Files PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(FP8Files PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(FP8Files PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_property(GLOBAL APPEND PROPERTY FP8_LIBRARIES FP8Files)
