// The linker sends the back end's calls of six NVRTC functions here. The real NVRTC compiles, but the machine code or
// PTX that the back end gets, caches and loads is the source again.
//
// With $LAZULI_TEST_BRIEF_NVRTC, the source is compiled for one architecture instead of two, and is not optimised.
#include <nvrtc.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

namespace lazuli::fake {
namespace {

std::string last_source;
int last_architecture = 0;

std::string last_image(const char* header_format) {
  std::array<char, 32> header = {};
  std::snprintf(header.data(), header.size(), header_format, last_architecture);
  return header.data() + last_source;
}

bool can_skip_optimizer() {
  int major = 0;
  int minor = 0;
  return nvrtcVersion(&major, &minor) == NVRTC_SUCCESS && major >= 13;
}

nvrtcResult copy_out(const std::string& image, char* to) {
  std::memcpy(to, image.c_str(), image.size() + 1);
  return NVRTC_SUCCESS;
}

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
  const bool is_brief = std::getenv("LAZULI_TEST_BRIEF_NVRTC") != nullptr;
  std::vector passed_on(options, options + count);
  if (is_brief && can_skip_optimizer()) passed_on.push_back("--Ofast-compile=max");
  const nvrtcResult result = nvrtcCompileProgram(program, static_cast<int>(passed_on.size()), passed_on.data());
  if (result != NVRTC_SUCCESS) return result;

  std::vector older(options, options + count);
  const auto names_architecture = [](const std::string& option) {
    if (!option.starts_with("--gpu-architecture=")) return false;
    last_architecture = std::stoi(option.substr(option.find('_') + 1));
    return true;
  };
  require(std::erase_if(older, names_architecture) == 1, "code is made for one architecture");
  if (is_brief) return NVRTC_SUCCESS;
  older.push_back("--gpu-architecture=sm_80");
  nvrtcProgram for_older = nullptr;
  nvrtcCreateProgram(&for_older, last_source.c_str(), nullptr, 0, nullptr, nullptr);
  require(nvrtcCompileProgram(for_older, count, older.data()) == NVRTC_SUCCESS, "source compiles for sm_80 too");
  return nvrtcDestroyProgram(&for_older);
}

nvrtcResult __wrap_nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  require(nvrtcGetCUBINSize(program, size) == NVRTC_SUCCESS && *size > 0, "NVRTC has made machine code");
  *size = last_image(kMachineCodeHeader).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcGetCUBIN(nvrtcProgram /*program*/, char* cubin) {
  return copy_out(last_image(kMachineCodeHeader), cubin);
}

nvrtcResult __wrap_nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  require(nvrtcGetPTXSize(program, size) == NVRTC_SUCCESS && *size > 1, "NVRTC has made PTX");
  *size = last_image(kPtxHeader).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcGetPTX(nvrtcProgram /*program*/, char* ptx) { return copy_out(last_image(kPtxHeader), ptx); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lazuli::fake
