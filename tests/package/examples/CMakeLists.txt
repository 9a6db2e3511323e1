# Builds the examples in the folder EXAMPLES as a user would, against an installed Lazuli.
cmake_minimum_required(VERSION 3.22)
project(examples LANGUAGES CXX)

find_package(lazuli 1.0 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

file(GLOB sources ${EXAMPLES}/*.cc ${EXAMPLES}/chess/*.cc ${EXAMPLES}/onnx/*.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lazuli::lazuli CLI11::CLI11 ZLIB::ZLIB PkgConfig::PCRE2)
  # Most of the time would go into parsing the same header again.
  if(DEFINED first)
    target_precompile_headers(${name} REUSE_FROM ${first})
  else()
    target_precompile_headers(${name} PRIVATE <lazuli/lazuli.h>)
    set(first ${name})
  endif()
endforeach()
