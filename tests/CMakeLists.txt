find_package(doctest REQUIRED)

add_library(lazuli_testing STATIC support/main.cc support/testing.cc)
lazuli_flags(lazuli_testing)
lazuli_expose(lazuli_testing PUBLIC tests)
target_link_libraries(lazuli_testing PUBLIC lazuli::lazuli doctest::doctest)
target_compile_definitions(lazuli_testing PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           LAZULI_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

# A program for each folder, and a CTest test for each of its *_test.cc files.
function(lazuli_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  lazuli_program(${folder}_tests SOURCES ${sources} USES lazuli_testing ${ARGN})
  target_compile_options(${folder}_tests PRIVATE -O1)  # The tests' own code is not worth more compiling.
  list(FILTER sources INCLUDE REGEX "_test\\.cc$")
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_test(NAME ${folder}/${name} COMMAND ${folder}_tests --source-file=*/${name}.cc)
    set_tests_properties(${folder}/${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

if(TARGET lazuli_cuda)
  add_subdirectory(cuda)
endif()

lazuli_tests(device)
lazuli_tests(graph)
lazuli_tests(ops)
lazuli_tests(backends hwy::hwy)
lazuli_tests(io PkgConfig::zip)
lazuli_tests(train)
lazuli_tests(executor nlohmann_json::nlohmann_json)
add_dependencies(executor_tests lazuli_executor)
target_compile_definitions(executor_tests PRIVATE LAZULI_EXECUTOR="$<TARGET_FILE:lazuli_executor>")

if(LAZULI_BUILD_EXAMPLES)
  add_test(NAME examples/first_graph COMMAND first_graph)
  set_tests_properties(examples/first_graph PROPERTIES PASS_REGULAR_EXPRESSION "^0.0 1.0 1.0 0.0 \nOK")
  add_test(NAME examples/device_operations COMMAND device_operations)
  set_tests_properties(examples/device_operations PROPERTIES PASS_REGULAR_EXPRESSION
                       "0.119 +0.881 +0.500 +0.500.*mismatched batch sizes.*wrong format")
endif()
