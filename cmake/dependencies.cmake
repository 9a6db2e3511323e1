# cmake/packages.sh installs these on Debian, and names them elsewhere.
include(cmake/linked_dependencies.cmake)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
# toml++ is used as headers alone, whereas its CMake package would link a shared library.
find_path(LAZULI_TOML_INCLUDE_DIR toml++/toml.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
