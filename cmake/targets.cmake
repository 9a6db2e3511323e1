# The flags of our own targets. Without contraction, a multiply-add is fused only where the source says so.
function(lazuli_flags target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                         -ffp-contract=off $<$<BOOL:${LAZULI_WERROR}>:-Werror>)
  # A parent project that has chosen no kind of build would otherwise get kernels that are many times slower.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  # GCC takes each copy of a partly filled absl::InlinedVector for a read of uninitialised memory.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # Clang reports what std::stable_sort itself calls in GCC 12's library.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

# Compiles the target's sources of each directory as one unit, since most of a file's time goes into Abseil's headers.
# It makes building and linting three times faster, and asks that a directory's private names differ. Files under simd/
# include themselves once for each instruction set, so they stay apart.
function(lazuli_unite target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/simd/")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LAZULI_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Makes folders or headers of the source tree visible as "lazuli/<path>". Each target has an include root of its own, so
# one that does not link a folder cannot include it.
function(lazuli_expose target scope)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  foreach(path ${ARGN})
    cmake_path(GET path PARENT_PATH folder)
    file(MAKE_DIRECTORY ${root}/lazuli/${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${root}/lazuli/${path} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

# The static library lazuli_<name>, for the last name in the folder's path, from every source file in the folder whose
# path does not match EXCEPT. With OBJECT it is objects for another library.
function(lazuli_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OBJECT" "EXCEPT" "USES;PRIVATELY")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  cmake_path(GET folder FILENAME name)
  set(target lazuli_${name})
  if(arg_OBJECT)
    add_library(${target} OBJECT ${sources})
  else()
    add_library(${target} STATIC ${sources})
  endif()
  lazuli_flags(${target})
  lazuli_unite(${target})
  # The code is position-independent so that it can go into an engine's own shared library, and into our modules.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  lazuli_expose(${target} PUBLIC ${folder})
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATELY})
endfunction()

# A program that uses the whole library.
function(lazuli_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${target} ${arg_SOURCES})
  lazuli_flags(${target})
  lazuli_unite(${target})
  target_link_libraries(${target} PRIVATE lazuli::lazuli ${arg_USES})
endfunction()

# A shared library that offers Lazuli to another language. It has its own copy of the folders that it uses, and shows none.
function(lazuli_binding target)
  lazuli_flags(${target})
  lazuli_unite(${target})
  lazuli_expose(${target} PRIVATE bindings)
  target_link_libraries(${target} PRIVATE lazuli::lazuli ${ARGN} lazuli_train lazuli_backends)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_compile_definitions(${target} PRIVATE LAZULI_VERSION="${PROJECT_VERSION}")
endfunction()
