# What a program that links Lazuli needs too. The installed package has a copy of this file.
find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# Loading Abseil's thirty shared libraries takes longer than compiling and running a small graph. So where its archives lie
# beside them, a program takes from those just what it uses. A shared library cannot, since they are not position-independent.
function(lazuli_define_abseil)
  add_library(lazuli_abseil INTERFACE IMPORTED)
  set(shared absl::cleanup absl::cord absl::function_ref absl::hash absl::inlined_vector absl::span absl::status
             absl::statusor absl::str_format absl::strings)
  get_target_property(is_installed absl::strings IMPORTED)
  set(archives "")
  if(is_installed)
    get_target_property(library absl::strings LOCATION)
    cmake_path(GET library PARENT_PATH folder)
    file(GLOB archives ${folder}/libabsl_*.a)
  endif()
  if(NOT archives)
    target_link_libraries(lazuli_abseil INTERFACE ${shared})
    return()
  endif()

  list(JOIN archives "," archives)
  set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  target_link_libraries(lazuli_abseil INTERFACE "$<${is_program}:-Wl,--start-group,${archives},--end-group>"
                        "$<$<NOT:${is_program}>:${shared}>" absl::config Threads::Threads)
endfunction()
if(NOT TARGET lazuli_abseil)
  lazuli_define_abseil()
endif()

# These have no CMake files on Debian.
find_package(PkgConfig REQUIRED)
pkg_check_modules(lazuli_xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(lazuli_compression REQUIRED IMPORTED_TARGET zlib liblzma libzstd)

# libcsv has neither kind of file.
find_path(LAZULI_CSV_INCLUDE_DIR csv.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
find_library(LAZULI_CSV_LIBRARY csv REQUIRED)
if(NOT TARGET lazuli_csv)
  add_library(lazuli_csv UNKNOWN IMPORTED)
  set_target_properties(lazuli_csv PROPERTIES IMPORTED_LOCATION ${LAZULI_CSV_LIBRARY}
                                              INTERFACE_INCLUDE_DIRECTORIES ${LAZULI_CSV_INCLUDE_DIR})
endif()
