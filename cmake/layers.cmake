# Usage: cmake [-DSOURCE=FOLDER] -P layers.cmake
# The order of the source folders. Each may include only itself and those before it, so no two include each other. The
# build runs this script, and fails if a folder is not listed, includes a later one, or has outgrown its one job.
# CMakeLists.txt narrows this further for the top-level folders: back ends, for instance, cannot see the graph.
cmake_minimum_required(VERSION 3.22)

set(layers
    base/platform base
    device/tensor device device/kernel device/passes/decomposition device/passes/waves device/passes device/runtime
    graph
    ops/shape ops/elementwise ops/reduction ops/control ops/sparse ops/indexing ops/selection ops/linear ops/loss ops/nn
    ops/signal ops/quantized ops
    compiler/rewrite compiler/passes compiler
    backends/host backends/reference backends/conformance backends/plugin
    backends/cpu/simd backends/cpu/runtime backends/cpu/elementwise backends/cpu/gemm backends/cpu/conv
    backends/cpu/attention backends/cpu/sparse backends/cpu/schedule backends/cpu/tables backends/cpu backends
    backends/gpu/runtime backends/gpu/codegen backends/gpu/skeletons backends/gpu backends/cuda backends/opencl
    io/files io/arrays io/tables io io/onnx/values io/onnx/model io/onnx/operators io/onnx/layers
    io/onnx/control io/onnx
    train/optim train/data train/distributed train/step train
    chess/board chess/formats chess/features chess/features/sets chess chess/nets
    recipe export_c
    executor/common executor/commands executor
    bindings/c bindings/python/core bindings)

# A unit is a header with its source file, or either one alone.
set(max_units 22)

if(NOT DEFINED SOURCE)
  cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH SOURCE)
endif()

set(files "")
foreach(folder ${layers})
  if(NOT folder MATCHES /)
    file(GLOB_RECURSE found RELATIVE ${SOURCE} ${SOURCE}/${folder}/*.cc ${SOURCE}/${folder}/*.h)
    list(APPEND files ${found})
  endif()
endforeach()

foreach(file ${files})
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file STEM unit)
  list(APPEND units_of_${folder} ${unit})
  list(FIND layers ${folder} own_layer)
  if(own_layer EQUAL -1)
    message(SEND_ERROR "${file} is in a folder that cmake/layers.cmake does not list.")
    continue()
  endif()

  file(STRINGS ${SOURCE}/${file} headers REGEX "^#include \"lazuli/.*/")
  list(TRANSFORM headers REPLACE "^#include \"lazuli/([^\"]*)\".*" "\\1")
  foreach(header ${headers})
    cmake_path(GET header PARENT_PATH included_folder)
    list(FIND layers "${included_folder}" included_layer)
    if(included_layer GREATER own_layer)
      message(SEND_ERROR "${file} includes ${header}, whose folder comes later in cmake/layers.cmake.")
    endif()
  endforeach()
endforeach()

foreach(folder ${layers})
  list(REMOVE_DUPLICATES units_of_${folder})
  list(LENGTH units_of_${folder} units)
  if(units GREATER max_units)
    message(SEND_ERROR "${folder} has ${units} units. Split it into folders of at most ${max_units}.")
  endif()
endforeach()
