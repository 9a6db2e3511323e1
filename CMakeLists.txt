cmake_minimum_required(VERSION 3.22)
# As `make` does, a build by pip first installs the Debian packages that it lacks, or else names them.
if(SKBUILD)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LAZULI_NO_SUDO=1 ${CMAKE_CURRENT_LIST_DIR}/cmake/packages.sh wheel
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
project(lazuli VERSION 1.1.0 DESCRIPTION "A lazy computation-graph engine" LANGUAGES CXX)

option(LAZULI_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_INSTALL "Add rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_BUILD_PYTHON "Build the Python package, with the Python that has nanobind" OFF)
option(LAZULI_UNITY "Compile the sources of each directory as one unit" ON)
option(LAZULI_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/self_contained.cmake)

# Each folder may include only the folders that it names here.
lazuli_folder(base/platform PRIVATELY ${CMAKE_DL_LIBS})
lazuli_folder(base EXCEPT "/platform/" USES lazuli_platform lazuli_abseil PRIVATELY PkgConfig::lazuli_xxhash)
lazuli_folder(device USES lazuli_base)
lazuli_folder(graph USES lazuli_device)
lazuli_folder(ops USES lazuli_graph)
lazuli_folder(compiler USES lazuli_ops)
lazuli_folder(backends EXCEPT "/(conformance|gpu|cuda|opencl)/" USES lazuli_device
              PRIVATELY $<BUILD_INTERFACE:hwy::hwy> Threads::Threads)
# On x86, GCC leaves a function such as exp as one long chain, where these flags interleave those of several vectors.
set_property(SOURCE backends/cpu/simd/attention.cc backends/cpu/simd/doubles.cc backends/cpu/simd/elementwise.cc APPEND
             PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# It also clears a struct of a hundred bytes with `rep stos`, which takes as long to start as a small kernel to run.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(lazuli_backends PRIVATE -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
endif()
lazuli_folder(io EXCEPT "/onnx/" USES lazuli_compiler PRIVATELY $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
              PkgConfig::lazuli_xxhash PkgConfig::lazuli_compression lazuli_csv)
lazuli_folder(train EXCEPT "_transport.cc$" USES lazuli_io PRIVATELY PkgConfig::lazuli_xxhash Threads::Threads)
lazuli_folder(chess USES lazuli_abseil PRIVATELY PkgConfig::lazuli_xxhash)  # And the public headers.
lazuli_folder(recipe USES lazuli_train lazuli_chess PRIVATELY PkgConfig::lazuli_xxhash)
target_include_directories(lazuli_recipe SYSTEM PRIVATE ${LAZULI_TOML_INCLUDE_DIR})

# The C that exported files start with is kept as C, and compiled in as strings.
lazuli_folder(export_c USES lazuli_compiler PRIVATELY PkgConfig::lazuli_xxhash)
foreach(name macros functions)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS export_c/runtime/${name}.c.in)
  file(READ export_c/runtime/${name}.c.in text)
  file(CONFIGURE OUTPUT generated/export_c/${name}.inc CONTENT "R\"c(@text@)c\"\n" @ONLY)
endforeach()
target_include_directories(lazuli_export_c PRIVATE ${PROJECT_BINARY_DIR}/generated)
set_target_properties(lazuli_export_c PROPERTIES EXCLUDE_FROM_ALL ON)

# Each file in this folder is a set of chess features, which graph documents know by the file's name.
file(GLOB feature_sets CONFIGURE_DEPENDS chess/features/sets/*.cc)
list(TRANSFORM feature_sets REPLACE ".*/(.*)\\.cc$" "LZ_FEATURE_SET(\\1)\n")
list(JOIN feature_sets "" feature_sets)
file(CONFIGURE OUTPUT generated/feature_sets.inc CONTENT "${feature_sets}")
target_include_directories(lazuli_chess PRIVATE ${PROJECT_BINARY_DIR}/generated)

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(lazuli_layers COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/cmake/layers.cmake
                    COMMENT "Checking the order of the folders")
  add_dependencies(lazuli_platform lazuli_layers)
endif()

# The conformance suite is a part of lazuli_backends that only describes cases, so it is compiled for size.
lazuli_folder(backends/conformance OBJECT USES lazuli_device)
target_include_directories(lazuli_conformance PRIVATE ${PROJECT_BINARY_DIR}/include/lazuli_backends)
target_compile_options(lazuli_conformance PRIVATE $<$<CONFIG:Release>:-Os>)
target_sources(lazuli_backends PRIVATE $<TARGET_OBJECTS:lazuli_conformance>)

# The CPU back end moves f32 and i32 alike as 32-bit lanes. It has no use for vectors of unknown length, and uses only
# Highway's headers.
target_compile_options(lazuli_backends PRIVATE -fno-strict-aliasing)
target_compile_definitions(lazuli_backends PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128${lazuli_unsanitized_targets})")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # This stops Highway's dispatch at run time. Every such processor has NEON, but it would ask for cryptography too.
  target_compile_definitions(lazuli_backends PRIVATE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

# These compile graphs and steer the work, and have no hot loops over data. What -O3 adds to them is only size. The
# operations do little but check shapes and write messages.
foreach(target lazuli_device lazuli_graph lazuli_compiler lazuli_io lazuli_train)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()
foreach(target lazuli_ops lazuli_recipe lazuli_export_c)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()

include(cmake/library.cmake)
include(cmake/modules.cmake)

file(GLOB_RECURSE executor_sources CONFIGURE_DEPENDS executor/*.cc)
lazuli_program(lazuli_executor SOURCES ${executor_sources} USES CLI11::CLI11 nlohmann_json::nlohmann_json)
# The executor is ours, so it may use internal headers too.
target_link_libraries(lazuli_executor PRIVATE lazuli_export_c lazuli_recipe lazuli_chess lazuli_train lazuli_backends)
lazuli_expose(lazuli_executor PRIVATE executor)
target_compile_options(lazuli_executor PRIVATE $<$<CONFIG:Release>:-Os>)  # Its own code only reads flags and prints.
target_compile_definitions(lazuli_executor PRIVATE LAZULI_VERSION="${PROJECT_VERSION}")
set_target_properties(lazuli_executor PROPERTIES OUTPUT_NAME lazuli)

file(GLOB c_sources CONFIGURE_DEPENDS bindings/c/*.cc)
add_library(lazuli_c SHARED ${c_sources})
add_library(lazuli::c ALIAS lazuli_c)
lazuli_binding(lazuli_c)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/c_api/lazuli)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/c_api.h ${PROJECT_BINARY_DIR}/include/c_api/lazuli/c_api.h SYMBOLIC)
target_include_directories(lazuli_c PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/c_api>)
target_link_options(lazuli_c PRIVATE ${lazuli_no_undefined} LINKER:--version-script=${PROJECT_SOURCE_DIR}/bindings/c/exports.map)
set_target_properties(lazuli_c PROPERTIES SOVERSION 1 EXPORT_NAME c INTERFACE_COMPILE_FEATURES "")

if(LAZULI_BUILD_PYTHON)
  include(cmake/python.cmake)
endif()
if(LAZULI_INSTALL)
  include(cmake/install.cmake)
else()
  set_target_properties(lazuli_executor lazuli_c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(LAZULI_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(LAZULI_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
