// The linker sends the back end's calls of four NVRTC functions here. The real NVRTC compiles, but the "machine code"
// that the back end gets, caches and loads is the source again.
#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "lazuli/tests/cuda/stand_in/machine.h"

namespace lazuli::stand_in {
namespace {

std::string last_source;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" {

nvrtcResult __wrap_nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                                      const char* const* headers, const char* const* header_names) {
  last_source = source;
  return nvrtcCreateProgram(program, source, name, header_count, headers, header_names);
}

nvrtcResult __wrap_nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  ++controls().compilations;
  if (const nvrtcResult result = nvrtcCompileProgram(program, count, options); result != NVRTC_SUCCESS) return result;
  std::vector older(options, options + count);
  require(std::erase(older, std::string("--gpu-architecture=sm_90")) == 1,
          "code is made for the device's architecture");
  if (std::getenv("LAZULI_TEST_ONLY_SM_90") != nullptr) return NVRTC_SUCCESS;
  older.push_back("--gpu-architecture=sm_80");
  nvrtcProgram twin = nullptr;
  nvrtcCreateProgram(&twin, last_source.c_str(), nullptr, 0, nullptr, nullptr);
  require(nvrtcCompileProgram(twin, count, older.data()) == NVRTC_SUCCESS, "source compiles for sm_80 too");
  return nvrtcDestroyProgram(&twin);
}

nvrtcResult __wrap_nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  require(nvrtcGetCUBINSize(program, size) == NVRTC_SUCCESS && *size > 0, "NVRTC has made machine code");
  *size = last_source.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcGetCUBIN(nvrtcProgram /*program*/, char* cubin) {
  std::memcpy(cubin, last_source.c_str(), last_source.size() + 1);
  return NVRTC_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lazuli::stand_in
