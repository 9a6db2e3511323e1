file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_stand_in SHARED ${sources})
lazuli_flags(cuda_stand_in)
lazuli_unite(cuda_stand_in)
lazuli_expose(cuda_stand_in PUBLIC tests)
target_compile_definitions(cuda_stand_in PRIVATE LAZULI_COMPILER="${CMAKE_CXX_COMPILER}")
target_link_libraries(cuda_stand_in PUBLIC CUDA::toolkit PRIVATE CUDA::nvrtc absl::str_format ${CMAKE_DL_LIBS})
target_link_options(cuda_stand_in INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>:LINKER:--wrap=dlopen>)

# The back end's own objects, as a lazuli-cuda.so in this folder of the build.
lazuli_module(cuda_on_stand_in cuda cuda_stand_in CUDA::nvrtc)
foreach(function CreateProgram CompileProgram GetCUBINSize GetCUBIN GetPTXSize GetPTX)
  target_link_options(cuda_on_stand_in PRIVATE LINKER:--wrap=nvrtc${function})
endforeach()
