# What `cmake --install` writes. It refers to itself by relative paths only.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/FP8)

set_target_properties(fp8rt PROPERTIES EXPORT_NAME Runtime)
install(TARGETS fp8rt EXPORT FP8RuntimeTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY runtime/include/fp8rt TYPE INCLUDE)
install(EXPORT FP8RuntimeTargets NAMESPACE FP8:: DESTINATION ${package_dir})

if(FP8_BUILD_COMPILER)
  get_property(libraries GLOBAL PROPERTY FP8_LIBRARIES)
  foreach(library ${libraries} FP8Upstream)
    string(REGEX REPLACE "^FP8" "" name ${library})
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${libraries} FP8Upstream fp8-opt fp8-run EXPORT FP8CompilerTargets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT FP8CompilerTargets NAMESPACE FP8:: DESTINATION ${package_dir})
  # The stable C++ interface.
  install(FILES include/fp8/Pipelines/Pipelines.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fp8/Pipelines)
  install(FILES include/fp8/Support/Options.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fp8/Support)

  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(fp8-opt fp8-run PROPERTIES
    INSTALL_RPATH $ORIGIN/${to_libraries} INSTALL_RPATH_USE_LINK_PATH ON)
  if(TARGET FP8Plugin)
    install(TARGETS FP8Plugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endif()

configure_package_config_file(cmake/FP8Config.cmake.in FP8Config.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(FP8ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/FP8Config.cmake ${PROJECT_BINARY_DIR}/FP8ConfigVersion.cmake
  DESTINATION ${package_dir})
