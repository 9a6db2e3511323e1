# What a program that links Lazuli needs too. The installed package has a copy of this file.
find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# Debian's CMake file for libzip refers to programs from other packages, and xxHash has none.
find_package(PkgConfig REQUIRED)
pkg_check_modules(lazuli_xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(lazuli_zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(lazuli_compression REQUIRED IMPORTED_TARGET zlib liblzma libzstd)

# libcsv has neither kind of file.
find_path(LAZULI_CSV_INCLUDE_DIR csv.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
find_library(LAZULI_CSV_LIBRARY csv REQUIRED)
if(NOT TARGET lazuli_csv)
  add_library(lazuli_csv UNKNOWN IMPORTED)
  set_target_properties(lazuli_csv PROPERTIES IMPORTED_LOCATION ${LAZULI_CSV_LIBRARY}
                                              INTERFACE_INCLUDE_DIRECTORIES ${LAZULI_CSV_INCLUDE_DIR})
endif()
