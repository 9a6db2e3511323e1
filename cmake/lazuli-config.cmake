# What find_package(lazuli) reads. Of its targets, only lazuli::lazuli is promised.
include(${CMAKE_CURRENT_LIST_DIR}/linked_dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
