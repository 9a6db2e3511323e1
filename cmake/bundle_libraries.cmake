# Run at installation, for self_contained.cmake. It copies what the binaries `needing` load to the folder `bundled`, each
# under the name by which it is loaded, and with its licence where Debian has that.
cmake_policy(VERSION 3.22)
if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
  return()  # In /usr, and so in the Debian package, the system's own libraries serve.
endif()

file(GET_RUNTIME_DEPENDENCIES MODULES ${needing} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so)")
find_program(dpkg_query dpkg-query)
cmake_path(ABSOLUTE_PATH bundled BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
foreach(library ${libraries})
  file(REAL_PATH ${library} real)
  cmake_path(GET library FILENAME name)
  file(INSTALL ${real} DESTINATION ${bundled} RENAME ${name} MESSAGE_NEVER)
  if(dpkg_query)
    cmake_path(GET real FILENAME real_name)
    execute_process(COMMAND ${dpkg_query} --search "*/${real_name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]*" package "${owner}")
    if(EXISTS /usr/share/doc/${package}/copyright)
      file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${bundled} RENAME ${package}.copyright MESSAGE_NEVER)
    endif()
  endif()
endforeach()
