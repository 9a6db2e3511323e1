#include "lazuli/backends/cuda/library.h"

#include <nvrtc.h>

#include <array>
#include <utility>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/device/status.h"

namespace lazuli::cuda {
namespace {

void destroy_program(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

absl::Status checked_nvrtc(const char* call, nvrtcResult code) {
  if (code == NVRTC_SUCCESS) return absl::OkStatus();
  return error(absl::StatusCode::kInternal, "%s failed: %s", call, nvrtcGetErrorString(code));
}

std::string log_of(nvrtcProgram program) {
  size_t size = 0;
  if (nvrtcGetProgramLogSize(program, &size) != NVRTC_SUCCESS) return "";
  std::string log(size, '\0');
  nvrtcGetProgramLog(program, log.data());
  return log.substr(0, log.find('\0'));
}

class CudaLibrary final : public gpu::Library {
 public:
  explicit CudaLibrary(std::string cubin) : cubin_(std::move(cubin)) {}

  absl::Status load() {
    cudaLibrary_t library = nullptr;
    LZ_RETURN_IF_ERROR(checked("cudaLibraryLoadData",
                               cudaLibraryLoadData(&library, cubin_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
    library_.reset(library);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> binary() const override { return cubin_; }

  absl::StatusOr<void*> kernel(const std::string& name) override {
    cudaKernel_t kernel = nullptr;
    LZ_RETURN_IF_ERROR(checked("cudaLibraryGetKernel", cudaLibraryGetKernel(&kernel, library_.get(), name.c_str())));
    return kernel;
  }

 private:
  std::string cubin_;
  gpu::Owned<cudaLibrary_t, cudaLibraryUnload> library_;
};

}  // namespace

absl::StatusOr<std::string> compile_cubin(const std::string& source, const std::string& architecture) {
  nvrtcProgram program = nullptr;
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcCreateProgram",
                                   nvrtcCreateProgram(&program, source.c_str(), "lazuli.cu", 0, nullptr, nullptr)));
  const gpu::Owned<nvrtcProgram, destroy_program> owner(program);
  const std::string target = "--gpu-architecture=" + architecture;
  const std::array options = {target.c_str(), "--fmad=false", "--disable-warnings"};
  if (const nvrtcResult code = nvrtcCompileProgram(program, options.size(), options.data()); code != NVRTC_SUCCESS) {
    return error(absl::StatusCode::kInternal, "%s cannot compile for %s: %s: %s", compiler_version(), architecture,
                 nvrtcGetErrorString(code), log_of(program));
  }
  size_t size = 0;
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcGetCUBINSize", nvrtcGetCUBINSize(program, &size)));
  std::string cubin(size, '\0');
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcGetCUBIN", nvrtcGetCUBIN(program, cubin.data())));
  return cubin;
}

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return formatted("NVRTC %d.%d", major, minor);
}

absl::StatusOr<std::unique_ptr<gpu::Library>> load_cubin(std::string cubin) {
  auto library = std::make_unique<CudaLibrary>(std::move(cubin));
  LZ_RETURN_IF_ERROR(library->load());
  return library;
}

}  // namespace lazuli::cuda
