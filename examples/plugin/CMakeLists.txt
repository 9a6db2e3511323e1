# A back end needs one header of Lazuli's, and none of its libraries:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_LAZULI_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(loops LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_path(LAZULI_INCLUDE_DIR lazuli/device/plugin.h REQUIRED)

add_library(loops MODULE loops.cc)
target_compile_features(loops PRIVATE cxx_std_20)
target_include_directories(loops PRIVATE ${LAZULI_INCLUDE_DIR})
set_target_properties(loops PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
