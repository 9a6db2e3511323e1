# The Python package. It is put together in the folder python/ of the build, where it can be imported as it is.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
set(python_source ${PROJECT_SOURCE_DIR}/bindings/python)
set(package ${PROJECT_BINARY_DIR}/python/lazuli)

file(GLOB sources CONFIGURE_DEPENDS ${python_source}/core/*.cc)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
lazuli_binding(_core lazuli_recipe lazuli_chess)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB python_files CONFIGURE_DEPENDS ${python_source}/lazuli/*.py ${python_source}/lazuli/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${python_files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${package}/operations.py ${package}/_core.pyi
  COMMAND ${Python_EXECUTABLE} -B ${python_source}/generate.py ${package} ${PROJECT_SOURCE_DIR}/docs/operations.md
  DEPENDS _core ${python_source}/generate.py ${PROJECT_SOURCE_DIR}/docs/operations.md
  COMMENT "Writing the Python operations and stubs")
add_custom_target(lazuli_python ALL DEPENDS ${package}/operations.py ${package}/_core.pyi)

if(NOT SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH ${PROJECT_BINARY_DIR} BUILD_WITH_INSTALL_RPATH ON)
  return()
endif()

# In the wheel, the package holds the executor, the modules, and the libraries that those need.
install(FILES ${python_files} ${package}/operations.py ${package}/_core.pyi DESTINATION lazuli COMPONENT python)
install(FILES ${python_source}/lazuli_command.py DESTINATION . COMPONENT python)
lazuli_install_self_contained(COMPONENT python MODULES_IN lazuli/lib TARGETS_IN _core lazuli lazuli_executor lazuli/bin)
