# Runs at install time. Copies the libraries that `programs` load into lib/, with their licences.

set(home $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
# The C and C++ libraries and zlib are on every Linux that has Python.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs}
  RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt|gcc_s|stdc[+][+]|z|fp8rt)[.]so")
# A library that two paths lead to is the same file, as /lib and /usr/lib are.
foreach(name ${twice_FILENAMES})
  list(GET twice_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

function(copy_licence library)
  execute_process(COMMAND dpkg-query --search "*/${library}"
    OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:,]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${home}/licenses)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${home}/licenses/${package})
  else()
    message(WARNING "add the licence of ${library} before you distribute this wheel")
  endif()
endfunction()

foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${home}/lib/${name})
  cmake_path(GET file FILENAME name)
  copy_licence(${name})
endforeach()

file(GLOB binaries ${home}/bin/* ${home}/lib/*)
foreach(binary ${binaries})
  execute_process(COMMAND ${patchelf} --set-rpath [[$ORIGIN/../lib]] ${binary}
    COMMAND_ERROR_IS_FATAL ANY)
endforeach()
