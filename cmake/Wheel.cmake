# What a wheel holds beside its Python: the tools, the runtime, the linker, and the libraries that
# they load. bin/ and lib/ lie as in the build folder.

find_program(FP8_LINKER ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(FP8_PATCHELF patchelf REQUIRED)
if(NOT FP8_XLA_INCLUDE_DIR)
  message(FATAL_ERROR "a wheel needs jaxlib's headers: install jaxlib into ${FP8_PYTHON}")
endif()

file(REAL_PATH ${FP8_LINKER} linker)
install(TARGETS fp8-opt fp8-run fp8rt RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(PROGRAMS ${linker} DESTINATION bin RENAME ld.lld)
install(CODE "
  set(programs [[$<TARGET_FILE:fp8-opt>;$<TARGET_FILE:fp8-run>;${linker}]])
  set(patchelf [[${FP8_PATCHELF}]])
")
install(SCRIPT cmake/Bundle.cmake)
