# Finds MLIR, and defines how the compiler's libraries are built.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "fp8-opt needs MLIR 22, but MLIR_DIR holds ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# The paths that are compiled into the tools. A wheel runs on other machines.
if(SKBUILD)
  set(FP8_DEFAULT_PYTHON python3)
  set(FP8_LLVM_TOOLS_DIR /usr/bin)
else()
  set(FP8_DEFAULT_PYTHON ${FP8_PYTHON})
  set(FP8_LLVM_TOOLS_DIR ${LLVM_TOOLS_BINARY_DIR})
endif()

find_path(FP8_RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include
  ${FP8_RAPIDJSON_INCLUDE_DIR})
include_directories(${PROJECT_SOURCE_DIR}/include)

add_library(FP8Upstream INTERFACE)
include(CMakeDependentOption)
cmake_dependent_option(FP8_SHARED_MLIR "Link libMLIR and libLLVM, not their archives" ON
                       "TARGET MLIR;TARGET LLVM" OFF)
if(FP8_SHARED_MLIR)
  target_link_libraries(FP8Upstream INTERFACE MLIR LLVM)
else()
  if(LLVM_LINK_LLVM_DYLIB)
    set(llvm_libs LLVM)
  else()
    llvm_map_components_to_libnames(llvm_libs native passes)
  endif()
  target_link_libraries(FP8Upstream INTERFACE MLIROptLib MLIRRegisterAllDialects
    MLIRRegisterAllExtensions MLIRRegisterAllPasses MLIRToLLVMIRTranslationRegistration
    MLIRExecutionEngineUtils ${llvm_libs})
endif()
# Our own asserts stay on in release builds: they cost little in a compiler.
target_compile_options(FP8Upstream INTERFACE -UNDEBUG -fno-exceptions -fvisibility-inlines-hidden
  $<$<CONFIG:Release>:-O1>
  $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# MLIR's headers take ten times as long to compile as a pass does.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch.cpp CONTENT "")
add_library(FP8Headers OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
target_link_libraries(FP8Headers PRIVATE FP8Upstream)
target_precompile_headers(FP8Headers PRIVATE
  <llvm/Support/FormatVariadic.h> <llvm/Support/JSON.h> <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Vector/IR/VectorOps.h> <mlir/IR/PatternMatch.h> <mlir/Pass/PassManager.h>
  <mlir/Pass/Pass.h>)

# fp8_add_library(<name> [INTERNAL] <sources>... [USES <libraries>...])
# An INTERNAL library serves our tools alone, and is not installed.
function(fp8_add_library name)
  cmake_parse_arguments(ARG "INTERNAL" "" "USES" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_USES} PRIVATE FP8Upstream)
  target_precompile_headers(${name} REUSE_FROM FP8Headers)
  add_dependencies(${name} FP8Generated)
  if(NOT ARG_INTERNAL)
    set_property(GLOBAL APPEND PROPERTY FP8_LIBRARIES ${name})
  endif()
endfunction()
