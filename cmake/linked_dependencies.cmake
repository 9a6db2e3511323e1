# What a program that links Lazuli needs too. The installed package has a copy of this file.
find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# Debian's CMake file for libzip refers to programs from other packages, and xxHash has none.
find_package(PkgConfig REQUIRED)
pkg_check_modules(lazuli_xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(lazuli_zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(lazuli_compression REQUIRED IMPORTED_TARGET zlib liblzma libzstd)
