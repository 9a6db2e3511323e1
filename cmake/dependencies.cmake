# cmake/packages.sh installs these on Debian, and names them elsewhere.
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)

# Debian's CMake file for libzip refers to programs from other packages, and xxHash has none.
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
