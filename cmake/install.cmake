# A tree that can be moved, and a tarball and a Debian package of it.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lazuli)

foreach(header ${lazuli_public_headers})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lazuli/${folder})
endforeach()
install(TARGETS lazuli EXPORT lazuli INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS lazuli_platform lazuli_base lazuli_device lazuli_graph lazuli_ops lazuli_compiler lazuli_backends lazuli_io
                lazuli_train lazuli_chess lazuli_recipe EXPORT lazuli DESTINATION ${lazuli_module_folder})

lazuli_install_self_contained(COMPONENT Unspecified MODULES_IN ${lazuli_module_folder}
                              TARGETS_IN lazuli_executor ${CMAKE_INSTALL_BINDIR} lazuli_c ${CMAKE_INSTALL_LIBDIR})
install(FILES c_api.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lazuli)
target_include_directories(lazuli_c INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# A release build is installed without the symbols that linking does not need, which are an eighth of its size.
install(CODE "set(strip \"$<$<CONFIG:Release>:${CMAKE_STRIP}>\")")
install(CODE [[
  if(strip)
    set(binaries ${CMAKE_INSTALL_MANIFEST_FILES})
    list(FILTER binaries INCLUDE REGEX "/(lazuli|liblazuli_[a-z]+\\.(a|so\\.[0-9]+))$")
    list(TRANSFORM binaries PREPEND "$ENV{DESTDIR}")
    execute_process(COMMAND ${strip} --strip-unneeded ${binaries} COMMAND_ERROR_IS_FATAL ANY)
  endif()]])

install(EXPORT lazuli NAMESPACE lazuli:: FILE targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(lazuli-config-version.cmake COMPATIBILITY AnyNewerVersion)
# A package of its own, so that a project in C needs neither a C++ compiler nor our dependencies.
install(EXPORT lazuli_c NAMESPACE lazuli:: FILE lazuli_c-config.cmake DESTINATION ${package_folder}_c)
install(FILES cmake/lazuli-config.cmake cmake/linked_dependencies.cmake ${PROJECT_BINARY_DIR}/lazuli-config-version.cmake
        DESTINATION ${package_folder})
install(FILES CHANGELOG.md LICENSE README.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lazuli)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lazuli)
# These are not under doc/, which small systems and containers leave out when they install a package.
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/lazuli USE_SOURCE_PERMISSIONS
        REGEX "examples/CMakeLists.txt$|__pycache__" EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Lazuli project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  # Not from dpkg-shlibdeps, which would make everyone install what only a module needs. The names are Debian 12's.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libc6 (>= 2.36), libstdc++6 (>= 12), libabsl-dev, libxxhash-dev, zlib1g-dev, liblzma-dev, libzstd-dev, libcsv-dev, pkgconf")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libonnx1)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libclblast1, openmpi-bin")
  include(CPack)
endif()
