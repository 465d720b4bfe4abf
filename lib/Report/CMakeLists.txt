find_package(nlohmann_json 3 REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.css page.js)
file(READ page.css FP8_PAGE_STYLE)
file(READ page.js FP8_PAGE_SCRIPT)
file(CONFIGURE OUTPUT Assets.h @ONLY CONTENT [[
constexpr char kStyle[] = R"asset(@FP8_PAGE_STYLE@)asset";
constexpr char kScript[] = R"asset(@FP8_PAGE_SCRIPT@)asset";
]])

add_library(FP8Report STATIC Page.cpp Plot.cpp Scatter.cpp Search.cpp Text.cpp)
target_include_directories(FP8Report PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(FP8Report PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_options(FP8Report PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(FP8Report PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_property(GLOBAL APPEND PROPERTY FP8_LIBRARIES FP8Report)
