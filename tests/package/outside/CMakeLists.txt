# A user's project. It takes Lazuli from GIT_URL if that is set, and else from where it is installed.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(lazuli GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(lazuli)
else()
  find_package(lazuli 1.0 REQUIRED)
endif()

add_executable(user ../../compatibility/program/release_1.cc)
target_link_libraries(user PRIVATE lazuli::lazuli)
