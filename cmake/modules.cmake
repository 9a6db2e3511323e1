# The GPU back ends, the ONNX importer and the transports are modules, which are loaded on demand. Each is built if its
# toolkit is found.
option(LAZULI_REQUIRE_MODULES "Fail if the toolkit for CUDA, OpenCL, ONNX or MPI is missing" OFF)
option(LAZULI_BUILD_MODULES "Build the modules whose toolkits are found" ON)
if(NOT LAZULI_BUILD_MODULES)
  return()
endif()
# Whatever a parent project has set, the modules lie where lazuli::lazuli says.
unset(CMAKE_LIBRARY_OUTPUT_DIRECTORY)
if(LAZULI_REQUIRE_MODULES)
  set(need REQUIRED)
else()
  set(need QUIET)
endif()
find_package(OpenCL 1.2 ${need})
find_package(CLBlast ${need})
find_package(CUDAToolkit 12.8 ${need})
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI ${need} COMPONENTS CXX)
find_package(Protobuf ${need})
if(Protobuf_FOUND)
  find_package(ONNX ${need})
endif()

# The objects lazuli_<folder>, from backends/<folder>. They see the headers of device/ but do not link it.
function(lazuli_module_objects folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/${folder}/*.cc)
  add_library(lazuli_${folder} OBJECT ${sources})
  lazuli_flags(lazuli_${folder})
  lazuli_unite(lazuli_${folder})
  set_target_properties(lazuli_${folder} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_include_directories(lazuli_${folder} PRIVATE ${PROJECT_BINARY_DIR}/include/lazuli_base
                                                      ${PROJECT_BINARY_DIR}/include/lazuli_device
                                                      ${PROJECT_BINARY_DIR}/include/lazuli_backends)
  target_link_libraries(lazuli_${folder} PUBLIC lazuli_platform lazuli_abseil PkgConfig::lazuli_xxhash ${ARGN})
endfunction()

# The file lazuli-<folder>.so, in the current build folder.
function(lazuli_module target folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE lazuli_gpu lazuli_${folder} ${ARGN})
  target_link_options(${target} PRIVATE ${lazuli_no_undefined} LINKER:--exclude-libs,ALL LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME lazuli-${folder})
endfunction()

if((OpenCL_FOUND AND CLBlast_FOUND) OR CUDAToolkit_FOUND)
  lazuli_module_objects(gpu)
endif()

if(OpenCL_FOUND AND CLBlast_FOUND)
  lazuli_module_objects(opencl OpenCL::OpenCL clblast)
  lazuli_module(lazuli_opencl_module opencl)
  add_dependencies(lazuli lazuli_opencl_module)
else()
  message(STATUS "No OpenCL back end: it needs OpenCL's headers and loader, and CLBlast")
endif()

if(CUDAToolkit_FOUND)
  lazuli_module_objects(cuda CUDA::toolkit ${CMAKE_DL_LIBS})
  # Unlike libcuda, the static runtime loads on a machine without a driver, and can say so.
  lazuli_module(lazuli_cuda_module cuda CUDA::cudart_static CUDA::nvrtc CUDA::cublas)
  add_dependencies(lazuli lazuli_cuda_module)
else()
  message(STATUS "No CUDA back end: it needs the CUDA toolkit, 12.8 or later")
endif()

if(ONNX_FOUND)
  # It builds graphs, so it has a copy of io/ and the folders below to itself.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/io/onnx/*.cc)
  add_library(lazuli_onnx OBJECT ${sources})
  lazuli_flags(lazuli_onnx)
  lazuli_unite(lazuli_onnx)
  set_target_properties(lazuli_onnx PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(lazuli_onnx PRIVATE $<$<CONFIG:Release>:-O1>)  # It runs once a model, and is much code.
  target_link_libraries(lazuli_onnx PUBLIC lazuli_io onnx_proto PkgConfig::lazuli_xxhash)

  add_library(lazuli_onnx_module MODULE)
  target_link_libraries(lazuli_onnx_module PRIVATE lazuli_onnx)
  target_link_options(lazuli_onnx_module PRIVATE ${lazuli_no_undefined} LINKER:--exclude-libs,ALL LINKER:--as-needed)
  set_target_properties(lazuli_onnx_module PROPERTIES PREFIX "" OUTPUT_NAME lazuli-onnx)
  add_dependencies(lazuli lazuli_onnx_module)
else()
  message(STATUS "No ONNX import: it needs ONNX's C++ library and Protobuf")
endif()

# The file lazuli-<name>.so, from train/distributed/<name>_transport.cc.
function(lazuli_transport target name)
  add_library(${target} MODULE ${PROJECT_SOURCE_DIR}/train/distributed/${name}_transport.cc)
  lazuli_flags(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/include/lazuli_train
                                               ${PROJECT_BINARY_DIR}/include/lazuli_backends)
  target_link_libraries(${target} PRIVATE lazuli_platform ${ARGN})
  target_link_options(${target} PRIVATE ${lazuli_no_undefined} LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME lazuli-${name} CXX_VISIBILITY_PRESET hidden)
endfunction()

if(MPI_FOUND)
  lazuli_transport(lazuli_mpi_module mpi MPI::MPI_CXX)
  add_dependencies(lazuli lazuli_mpi_module)
else()
  message(STATUS "No distributed training: it needs MPI")
endif()

if(MPI_FOUND AND CUDAToolkit_FOUND)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    lazuli_transport(lazuli_nccl_module nccl CUDA::cudart_static ${NCCL_LIBRARY})
    target_include_directories(lazuli_nccl_module SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    add_dependencies(lazuli lazuli_nccl_module)
  else()
    message(STATUS "No distributed training on CUDA: it needs NCCL")
  endif()
endif()
