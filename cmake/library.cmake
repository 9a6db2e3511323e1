# lazuli::lazuli is the one target that users link. It shows them the public headers and no others.
include(GNUInstallDirs)
set(lazuli_module_folder ${CMAKE_INSTALL_LIBDIR}/lazuli)

# The public headers are those that lazuli.h reaches.
set(lazuli_public_headers "")
set(pending lazuli.h)
while(pending)
  list(POP_FRONT pending header)
  list(APPEND lazuli_public_headers ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(STRINGS ${header} included REGEX "^#include \"lazuli/")
  list(TRANSFORM included REPLACE ".*\"lazuli/(.*)\".*" "\\1")
  list(REMOVE_ITEM included ${lazuli_public_headers} ${pending})
  list(APPEND pending ${included})
endwhile()

add_library(lazuli INTERFACE)
add_library(lazuli::lazuli ALIAS lazuli)
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/include/lazuli)
lazuli_expose(lazuli INTERFACE ${lazuli_public_headers})
target_compile_features(lazuli INTERFACE cxx_std_20)
target_link_libraries(lazuli INTERFACE $<LINK_ONLY:lazuli_recipe> $<LINK_ONLY:lazuli_backends> lazuli_abseil)
# This puts the modules on the run path of whatever links the library, which is where it looks for them.
target_link_directories(lazuli INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>
                                         $<INSTALL_INTERFACE:${lazuli_module_folder}>)

# chess/ is a client of the public API: it sees its own headers and the public ones, and only links the rest.
target_include_directories(lazuli_chess PRIVATE ${PROJECT_BINARY_DIR}/include/lazuli)
set_property(TARGET lazuli_chess APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<LINK_ONLY:lazuli_train>)
