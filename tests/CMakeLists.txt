find_package(doctest REQUIRED)
pkg_check_modules(lazuli_zip REQUIRED IMPORTED_TARGET libzip)  # It writes the npz files that we have to read.
set(LAZULI_FASHION_MNIST /usr/share/datasets/fashion-mnist CACHE PATH "The folder of the Fashion-MNIST files")

add_library(lazuli_testing STATIC support/every_operation.cc support/main.cc support/testing.cc support/workspace.cc)
lazuli_flags(lazuli_testing)
lazuli_unite(lazuli_testing)
target_compile_options(lazuli_testing PRIVATE -O1)
lazuli_expose(lazuli_testing PUBLIC tests)
target_link_libraries(lazuli_testing PUBLIC lazuli::lazuli lazuli_recipe lazuli_chess lazuli_train lazuli_backends doctest::doctest)
target_compile_definitions(lazuli_testing PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           LAZULI_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                           PRIVATE LAZULI_EXECUTOR="$<TARGET_FILE:lazuli_executor>")

file(GLOB generators CONFIGURE_DEPENDS random_graphs/*.cc)
add_library(lazuli_random_graphs STATIC ${generators})
lazuli_flags(lazuli_random_graphs)
lazuli_unite(lazuli_random_graphs)
target_compile_options(lazuli_random_graphs PRIVATE -O0)
target_link_libraries(lazuli_random_graphs PUBLIC lazuli_testing)

# PoCL and the CUDA fake take a second or more to compile each program. `make test` has the tests on them that match
# this. The others get the label "devices", and are left to `make test-devices`.
set(quick_on_devices "(/conformance|fake/ops/hard_cases_test|/custom_operation|/nccl_faults)$")

# A test whose kernels are cached in the build folder. It fails if doctest's filters leave no case, or if the output
# does not match PRINTS.
function(lazuli_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PRINTS" "COMMAND;ENVIRONMENT")
  if(arg_PRINTS)
    # CTest ignores the exit status of a test whose output it matches, so a shell turns a failure into text.
    list(POP_FRONT arg_COMMAND program)
    if(TARGET ${program})
      set(program $<TARGET_FILE:${program}>)
    endif()
    list(PREPEND arg_COMMAND sh -c [["$@" || echo "The test ended with status $?."]] sh ${program})
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION "test cases: +0 " "The test ended with status")
  set_property(TEST ${name} PROPERTY ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache ${arg_ENVIRONMENT})
  if(arg_PRINTS)
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${arg_PRINTS}")
  endif()

  if(name MATCHES "^on_(opencl|cuda_fake)/" AND NOT name MATCHES "${quick_on_devices}")
    set_tests_properties(${name} PROPERTIES LABELS devices)
  endif()
  # The longest tests start first, so that no core is idle at the end.
  if(name MATCHES "^on_(opencl|cuda_fake)/.*(conformance|hard_cases|gradients|random|mpi|nccl|small_groups|oclgrind)")
    set_tests_properties(${name} PROPERTIES COST 100)
  elseif(name MATCHES "^(package/installed|docs/manual|cuda/cuda_test|opencl/|backends/random)")
    set_tests_properties(${name} PROPERTIES COST 50)
  endif()
endfunction()

# A program for each folder, and a test for each of its *_test.cc files. The program waits for the executor only if it
# runs that, through workspace.h.
function(lazuli_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(LAZULI_SANITIZE STREQUAL thread)
    list(FILTER sources EXCLUDE REGEX allocation_test)  # Its operator new cannot be replaced.
  endif()
  lazuli_program(${folder}_tests SOURCES ${sources} USES lazuli_testing ${ARGN})
  target_compile_options(${folder}_tests PRIVATE -O0)  # The tests' own code is not worth more compiling.
  foreach(source ${sources})
    file(STRINGS ${source} runs_executor REGEX "support/workspace\\.h")
    if(runs_executor)
      add_dependencies(${folder}_tests lazuli_executor)
    endif()
  endforeach()
  list(FILTER sources INCLUDE REGEX "_test\\.cc$")
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    lazuli_test(${folder}/${name} COMMAND ${folder}_tests --source-file=*/${name}.cc)
  endforeach()
endfunction()

# Conformance on another device, and again each test file that takes a device from testing.h. The tests' names start
# with `label`. Where compiling kernels takes most of the time, only the hard cases are
# thorough: the rest skip our -O0, the optimisers of PoCL and NVRTC, and the second CUDA architecture. Conformance keeps
# PoCL's. Files that match
# EXCEPT are left out.
function(lazuli_tests_on label device)
  cmake_parse_arguments(PARSE_ARGV 2 arg "COMPILES" "PLUGIN;EXCEPT" "ENVIRONMENT")
  set(environment LAZULI_TEST_DEVICE=${device} LAZULI_RANDOM_GRAPHS=10 ${arg_ENVIRONMENT})
  set(skipped "it needs the kernel (convolution|attention)")  # These are optional.
  if(arg_PLUGIN)
    set(skipped "it needs the (type|kernel)")  # A plug-in need not have every type.
    list(APPEND environment LAZULI_TEST_PLUGIN=${arg_PLUGIN})
    set(flags --plugin ${arg_PLUGIN})
  endif()
  lazuli_test(${label}/conformance COMMAND lazuli_executor conformance --device ${device} ${flags}
              ENVIRONMENT ${environment} LAZULI_TEST_BRIEF_NVRTC=1
              PRINTS "^(skipped [^\n]*${skipped}[^\n]*\n)*${device}[^\n]* [1-9][0-9][0-9]+ passed, [0-9]+ skipped, 0 failed")
  file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  foreach(source ${sources})
    file(STRINGS ${source} uses REGEX "for_each_setup|on_any|on_chosen_device|check_family")
    set(shortcuts "")
    if(arg_COMPILES AND NOT source MATCHES hard_cases)
      set(shortcuts LAZULI_TEST_ONLY_OPTIMIZED=1 POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable LAZULI_TEST_BRIEF_NVRTC=1)
    endif()
    # Without its optimiser, PoCL takes ten times as long over the many reductions of a layer normalisation.
    file(STRINGS ${source} normalizes REGEX layer_norm)
    if(normalizes)
      list(FILTER shortcuts EXCLUDE REGEX POCL_EXTRA_BUILD_FLAGS)
    endif()
    if(uses AND source MATCHES "^(.*)/(.*)\\.cc$")
      lazuli_test(${label}/${CMAKE_MATCH_1}/${CMAKE_MATCH_2} COMMAND ${CMAKE_MATCH_1}_tests --source-file=*/${source}
                  ENVIRONMENT ${environment} ${shortcuts})
    endif()
  endforeach()
endfunction()

lazuli_tests(device)
lazuli_tests(kernel_passes)
lazuli_tests(graph)
lazuli_tests(ops)
lazuli_tests(compiler)
lazuli_tests(backends lazuli_random_graphs)
lazuli_tests(io PkgConfig::lazuli_zip)
lazuli_tests(train)
lazuli_tests(chess)
lazuli_tests(recipe)
lazuli_tests(executor nlohmann_json::nlohmann_json PkgConfig::lazuli_zip)
lazuli_tests(compatibility)
lazuli_tests(c_api lazuli::c)
lazuli_tests(export_c lazuli_export_c lazuli_random_graphs ${CMAKE_DL_LIBS})

lazuli_program(release_1 SOURCES compatibility/program/release_1.cc)
target_compile_options(release_1 PRIVATE -O0)
lazuli_test(compatibility/release_1 COMMAND release_1 ${CMAKE_CURRENT_BINARY_DIR})

if(TARGET lazuli_onnx)
  lazuli_tests(onnx lazuli_onnx onnx)
  add_subdirectory(fuzz)
  if(LAZULI_BUILD_EXAMPLES)
    target_compile_definitions(onnx_tests PRIVATE LAZULI_EXAMPLE_FOLDER="$<TARGET_FILE_DIR:classify>"
                                                  LAZULI_FASHION_MNIST="${LAZULI_FASHION_MNIST}")
    add_dependencies(onnx_tests classify fine_tune)
  endif()
endif()

if(TARGET lazuli_opencl)
  # PoCL would compile each kernel a second time for its group size.
  set(pocl POCL_WORK_GROUP_SPECIALIZATION=0)
  # These are hundreds of small programs, which PoCL takes minutes to compile. The CUDA fake runs them on the same
  # generator.
  set(left_to_fake "^(backends/networks|ops/gradients|onnx/formulas|recipe/stages|train/(cut_batches|optimizer))_")
  lazuli_tests_on(on_opencl opencl COMPILES EXCEPT ${left_to_fake} ENVIRONMENT ${pocl})
  # PoCL gets groups of one thread. With this limit it gets no BLAS either.
  lazuli_test(on_opencl/small_groups COMMAND lazuli_executor conformance --device opencl --only matmul/
              ENVIRONMENT ${pocl} POCL_MAX_WORK_GROUP_SIZE=16 LAZULI_BLAS_THRESHOLD=0)
  lazuli_test(on_opencl/oclgrind COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/backends/oclgrind.sh $<TARGET_FILE:lazuli_executor>)

  lazuli_tests(opencl OpenCL::OpenCL clblast ${CMAKE_DL_LIBS})
  target_compile_definitions(opencl_tests PRIVATE CL_TARGET_OPENCL_VERSION=120)
  set_target_properties(opencl_tests PROPERTIES ENABLE_EXPORTS ON)  # The module has to see its OpenCL functions.
  set_property(TEST opencl/opencl_test APPEND PROPERTY ENVIRONMENT ${pocl} POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
endif()

if(TARGET lazuli_cuda)
  add_subdirectory(cuda/fake)
  set(folder $<TARGET_FILE_DIR:cuda_on_fake>)
  lazuli_tests(cuda cuda_fake)
  target_compile_definitions(cuda_tests PRIVATE LAZULI_FAKE_FOLDER="${folder}")
  add_dependencies(cuda_tests cuda_on_fake)
  set(on_fake LAZULI_MODULE_PATH=${folder}:${PROJECT_BINARY_DIR})
  lazuli_tests_on(on_cuda_fake cuda COMPILES ENVIRONMENT ${on_fake})
  lazuli_test(on_cuda_fake/conformance_optimized COMMAND lazuli_executor conformance --device cuda ENVIRONMENT ${on_fake})
endif()

if(TARGET lazuli_mpi_module)
  set(mpirun ${CMAKE_CURRENT_SOURCE_DIR}/mpi/mpirun.sh)
  lazuli_tests(mpi MPI::MPI_CXX nlohmann_json::nlohmann_json)
  target_compile_definitions(mpi_tests PRIVATE LAZULI_EXECUTOR="$<TARGET_FILE:lazuli_executor>")
  set(on_each_rank $<TARGET_FILE:mpi_tests> --source-file=*/on_each_rank.cc)
  lazuli_test(mpi/on_each_rank COMMAND ${mpirun} -n 3 ${on_each_rank})
  if(TARGET lazuli_opencl)
    # Every rank compiles every program, so these are only the cases in which the device's memory matters.
    lazuli_test(on_opencl/mpi COMMAND ${mpirun} -n 2 ${on_each_rank} "--test-case=shares of any*,one rank's*,fit divides*"
                PRINTS "test cases: +3 "
                ENVIRONMENT ${pocl} POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable LAZULI_TEST_DEVICE=opencl)
  endif()
  if(TARGET lazuli_nccl_module)
    lazuli_transport(nccl_on_fake nccl cuda_fake MPI::MPI_CXX)
    target_sources(nccl_on_fake PRIVATE mpi/fake/nccl.cc)
    target_include_directories(nccl_on_fake SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    set_target_properties(nccl_on_fake PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cuda/fake)
    add_dependencies(mpi_tests nccl_on_fake cuda_on_fake)
    set(on_fakes LAZULI_TEST_BRIEF_NVRTC=1 LAZULI_MODULE_PATH=${folder}:${PROJECT_BINARY_DIR})
    lazuli_test(on_cuda_fake/nccl COMMAND ${mpirun} -n 2 ${on_each_rank}
                ENVIRONMENT LAZULI_TEST_DEVICE=cuda ${on_fakes})

    lazuli_program(nccl_tests SOURCES mpi/fake/faults.cc USES lazuli_testing cuda_fake)
    target_compile_options(nccl_tests PRIVATE -O0)
    add_dependencies(nccl_tests nccl_on_fake cuda_on_fake)
    lazuli_test(on_cuda_fake/nccl_faults COMMAND ${mpirun} -n 2 $<TARGET_FILE:nccl_tests> ENVIRONMENT ${on_fakes})
  endif()
endif()

if(LAZULI_BUILD_EXAMPLES)
  lazuli_test(examples/first_graph COMMAND first_graph PRINTS "^0.0 1.0 1.0 0.0 \nOK")
  lazuli_test(examples/c COMMAND c_train line.safetensors PRINTS "^1.00 4.00 7.00")
  lazuli_test(examples/device_operations COMMAND device_operations
              PRINTS "0.119 +0.881 +0.500 +0.500.*mismatched batch sizes.*wrong format")
  set(elu "^y: 200.000 0.000 -0.632\ngradient: 36.788 10.000 1.000\n$")
  lazuli_test(examples/custom_operation COMMAND custom_operation PRINTS ${elu})
  if(TARGET lazuli_opencl)
    lazuli_test(on_opencl/custom_operation COMMAND custom_operation opencl PRINTS ${elu})
  endif()

  lazuli_test(examples/generate COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/examples/generate_test.py $<TARGET_FILE:generate>)
  lazuli_test(examples/cartpole COMMAND cartpole PRINTS "stays up for (19[5-9]|200)")
  set(chess ${PROJECT_SOURCE_DIR}/examples/chess)
  lazuli_test(examples/policy COMMAND policy ${chess}/train.binpack ${chess}/valid.binpack policy.safetensors
              PRINTS "move played in 2[0-9]%")
  lazuli_test(examples/chess COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/chess/example.sh ${chess} $<TARGET_FILE:lazuli_executor>
                                     $<TARGET_FILE:evaluate>)

  add_library(altered MODULE plugins/altered/altered.cc plugins/altered/whole_kernels.cc)
  lazuli_flags(altered)
  target_include_directories(altered PRIVATE ${PROJECT_BINARY_DIR}/include/lazuli_device)
  target_link_libraries(altered PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(altered PRIVATE LAZULI_EXAMPLE_PLUGIN="$<TARGET_FILE:loops>")
  lazuli_tests(plugins)
  target_compile_definitions(plugins_tests PRIVATE LAZULI_EXAMPLE_PLUGIN="$<TARGET_FILE:loops>"
                                                   LAZULI_ALTERED_PLUGIN="$<TARGET_FILE:altered>")
  add_dependencies(plugins_tests loops altered)
  # These need types or opcodes that the example lacks.
  lazuli_tests_on(on_plugin loops PLUGIN $<TARGET_FILE:loops> EXCEPT "^(onnx/(defaults|formulas|integers)|ops/(functions|quantized|selection|types)|train/precision)_")

  set(on_loops --device loops --plugin $<TARGET_FILE:loops>)
  lazuli_test(on_plugin/transformer COMMAND transformer ${PROJECT_SOURCE_DIR}/README.md --steps 1 --write 2 ${on_loops}
              PRINTS "validation loss [0-9.]+ a byte")
  if(EXISTS ${LAZULI_FASHION_MNIST})
    lazuli_test(on_plugin/convolutional_net COMMAND convolutional_net ${LAZULI_FASHION_MNIST} --samples 16 --epochs 2
                ${on_loops} PRINTS "test accuracy [0-9.]+%")
  endif()
endif()

if(NOT LAZULI_SANITIZE)
  lazuli_test(chess/stockfish_nets COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/chess/stockfish_nets.py $<TARGET_FILE:lazuli_executor>)
  add_dependencies(chess_tests lazuli_executor)
  lazuli_test(gpu_check/check_test COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu_check/check_test.py)
  lazuli_test(lint/one_definition_test COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/lint/one_definition_test.py)
  lazuli_test(package/layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/layers.sh)
  lazuli_test(package/platform COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/platform.sh)
  lazuli_test(package/run_paths COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run_paths.sh ${PROJECT_BINARY_DIR})
endif()

if(LAZULI_INSTALL AND LAZULI_BUILD_EXAMPLES AND TARGET lazuli_onnx)
  lazuli_test(package/installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/installed.sh ${PROJECT_BINARY_DIR})
  lazuli_test(docs/manual COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/docs/manual.py ${PROJECT_BINARY_DIR})
  set_tests_properties(package/installed docs/manual PROPERTIES RESOURCE_LOCK install_manifest)
endif()

# For `make bench-scaling`.
lazuli_program(span SOURCES peers/span.cc USES lazuli_backends)
