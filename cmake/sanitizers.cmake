set(LAZULI_SANITIZE "" CACHE STRING "What to pass to -fsanitize, in a build for testing")
if(NOT LAZULI_SANITIZE)
  set(lazuli_no_undefined LINKER:--no-undefined)  # A sanitized module takes the runtime from its program.
  return()
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
add_compile_options(-fsanitize=${LAZULI_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${LAZULI_SANITIZE})
add_compile_definitions(LAZULI_SANITIZED)

# Such a build is slow, so it has one set of vector instructions and no examples. PoCL, NVRTC and MPI leak.
set(lazuli_unsanitized_targets "|HWY_AVX3|HWY_SSE4")
set(LAZULI_BUILD_EXAMPLES OFF)
set(LAZULI_REQUIRE_MODULES OFF)
foreach(package OpenCL CUDAToolkit MPI)
  set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
endforeach()

# With these checks too, its hundreds of loops would take minutes to compile.
if(LAZULI_SANITIZE MATCHES address)
  set_source_files_properties(backends/cpu/simd/elementwise.cc PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=pointer-overflow,alignment,null,object-size,fuzzer-no-link")
endif()
