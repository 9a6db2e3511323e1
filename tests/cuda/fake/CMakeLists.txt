file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_fake SHARED ${sources})
lazuli_flags(cuda_fake)
lazuli_unite(cuda_fake)
lazuli_expose(cuda_fake PUBLIC tests device/tensor/float16.h)
target_compile_definitions(cuda_fake PRIVATE LAZULI_COMPILER="${CMAKE_CXX_COMPILER}")
target_compile_options(cuda_fake PRIVATE -U_FORTIFY_SOURCE)  # That forbids jumps from one stack to another.
target_link_libraries(cuda_fake PUBLIC CUDA::toolkit PRIVATE CUDA::nvrtc absl::str_format ${CMAKE_DL_LIBS})
target_link_options(cuda_fake INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>:LINKER:--wrap=dlopen>)

# The back end's own objects, as a lazuli-cuda.so in this folder of the build.
lazuli_module(cuda_on_fake cuda cuda_fake CUDA::nvrtc)
foreach(function CreateProgram CompileProgram GetCUBINSize GetCUBIN GetPTXSize GetPTX)
  target_link_options(cuda_on_fake PRIVATE LINKER:--wrap=nvrtc${function})
endforeach()
