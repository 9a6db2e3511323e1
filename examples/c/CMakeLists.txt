# A project of its own, in C alone. Within Lazuli's build, the library is there already.
cmake_minimum_required(VERSION 3.22)
project(c_train LANGUAGES C)
if(NOT TARGET lazuli::c)
  find_package(lazuli_c REQUIRED)
endif()
add_executable(c_train train.c)
target_link_libraries(c_train PRIVATE lazuli::c)
