# libfp8rt links neither LLVM nor Python.
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)

add_library(fp8rt SHARED lib/File.cpp lib/Json.cpp lib/Kernel.cpp lib/Signature.cpp
  lib/State.cpp lib/StateFile.cpp lib/StateLayout.cpp lib/Status.cpp)
target_sources(fp8rt PRIVATE lib/cuda/CudaLauncher.cpp lib/cuda/Descriptor.cpp lib/cuda/Driver.cpp
  lib/cuda/Program.cpp)
target_sources(fp8rt PRIVATE lib/cpu/CpuLauncher.cpp lib/cpu/ThreadPool.cpp)
target_sources(fp8rt PRIVATE lib/Module.cpp lib/SharedObject.cpp lib/Step.cpp)
target_sources(fp8rt PRIVATE lib/Report.cpp lib/Stats.cpp lib/Torch.cpp)
target_include_directories(fp8rt PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE lib)
target_link_libraries(fp8rt PRIVATE FP8Files FP8Report nlohmann_json::nlohmann_json
  Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(fp8rt PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(fp8rt PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/lib/Exports.map)
if(FP8_SANITIZE MATCHES undefined)
  # These call other libraries by types of our own, which agree with theirs only in their ABI.
  file(GLOB callers lib/cuda/*.cpp lib/Torch.cpp)
  set_source_files_properties(${callers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
endif()

# Found without importing jaxlib, which is slow.
execute_process(
  COMMAND ${FP8_PYTHON} -c
    "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(FP8_XLA_INCLUDE_DIR xla/ffi/api/c_api.h HINTS ${jaxlib}/include)
if(FP8_XLA_INCLUDE_DIR)
  target_sources(fp8rt PRIVATE lib/Xla.cpp)
  target_include_directories(fp8rt SYSTEM PRIVATE ${FP8_XLA_INCLUDE_DIR})
else()
  message(STATUS "${FP8_PYTHON} has no jaxlib: libfp8rt will have no XLA handlers")
endif()
