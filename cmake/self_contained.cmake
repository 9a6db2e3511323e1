# Installs binaries with a copy of the shared libraries that they need, so that the tarball and the wheel run on a machine
# that has only the C and C++ runtimes. What a module needs of a GPU's or MPI's toolkit is left to that machine.
#
# MODULES_IN is the folder for the modules, and the copies go to its subfolder bundled/. TARGETS_IN lists each further
# target with its folder.
function(lazuli_install_self_contained)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "COMPONENT;MODULES_IN" "TARGETS_IN")
  get_target_property(modules lazuli MANUALLY_ADDED_DEPENDENCIES)
  if(modules)
    # A toolkit may lie anywhere.
    set_target_properties(${modules} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    foreach(module ${modules})
      list(APPEND arg_TARGETS_IN ${module} ${arg_MODULES_IN})
    endforeach()
  endif()

  set(needing "")
  while(arg_TARGETS_IN)
    list(POP_FRONT arg_TARGETS_IN target folder)
    file(RELATIVE_PATH to_modules /${folder} /${arg_MODULES_IN})
    string(REGEX REPLACE "/$" "" run_path "$ORIGIN/${to_modules}")
    # Whatever is installed is built with its final run path, since CMake would otherwise make room for that with empty
    # entries, and an empty entry stands for the current folder. Unlike a RUNPATH, an RPATH also serves the copies, which
    # need each other.
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${run_path};${run_path}/bundled")
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    install(TARGETS ${target} EXPORT ${target} DESTINATION ${folder} COMPONENT ${arg_COMPONENT})
    # The other modules need no more of our dependencies than this one does.
    if(NOT target IN_LIST modules OR target STREQUAL lazuli_onnx_module)
      list(APPEND needing $<TARGET_FILE:${target}>)
    endif()
  endwhile()

  install(CODE "set(needing \"${needing}\")\nset(bundled \"${arg_MODULES_IN}/bundled\")" COMPONENT ${arg_COMPONENT})
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/bundle_libraries.cmake COMPONENT ${arg_COMPONENT})
endfunction()
