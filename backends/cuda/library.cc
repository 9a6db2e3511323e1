#include "lazuli/backends/cuda/library.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/base/status.h"

namespace lazuli::cuda {
namespace {

void destroy_program(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

absl::Status checked_nvrtc(const char* call, nvrtcResult code) {
  if (code == NVRTC_SUCCESS) return absl::OkStatus();
  if (code == NVRTC_ERROR_OUT_OF_MEMORY) {
    return error(absl::StatusCode::kResourceExhausted, "%s failed: the host is out of memory", call);
  }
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
  explicit CudaLibrary(std::string image) : image_(std::move(image)) {}

  absl::Status load() {
    cudaLibrary_t library = nullptr;
    LZ_RETURN_IF_ERROR(checked("cudaLibraryLoadData",
                               cudaLibraryLoadData(&library, image_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
    library_.reset(library);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> binary() const override { return image_; }

  absl::StatusOr<void*> kernel(const std::string& name) override {
    cudaKernel_t kernel = nullptr;
    LZ_RETURN_IF_ERROR(checked("cudaLibraryGetKernel", cudaLibraryGetKernel(&kernel, library_.get(), name.c_str())));
    return kernel;
  }

  /// Generated kernels have __launch_bounds__, so the compiler has limited their registers to fit a whole group.
  absl::StatusOr<int64_t> max_group_size(void* /*kernel*/) const override { return gpu::kMaxGroupSize; }

 private:
  std::string image_;
  gpu::Owned<cudaLibrary_t, cudaLibraryUnload> library_;
};

}  // namespace

absl::StatusOr<Target> choose_target(int architecture_of_card) {
  int count = 0;
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcGetNumSupportedArchs", nvrtcGetNumSupportedArchs(&count)));
  std::vector<int> known(count);  // In ascending order.
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcGetSupportedArchs", nvrtcGetSupportedArchs(known.data())));

  const auto newer = std::ranges::upper_bound(known, architecture_of_card);
  if (newer == known.begin()) {
    return error(absl::StatusCode::kUnavailable,
                 "the card is sm_%d, which is too old for %s; use an older CUDA toolkit", architecture_of_card,
                 compiler_version());
  }
  const int latest = *std::prev(newer);
  return Target{.architecture = latest, .is_ptx = latest != architecture_of_card};
}

absl::StatusOr<std::string> compile_image(const std::string& source, const Target& target) {
  nvrtcProgram program = nullptr;
  LZ_RETURN_IF_ERROR(checked_nvrtc("nvrtcCreateProgram",
                                   nvrtcCreateProgram(&program, source.c_str(), "lazuli.cu", 0, nullptr, nullptr)));
  const gpu::Owned<nvrtcProgram, destroy_program> owner(program);

  const std::string architecture = formatted("%s_%d", target.is_ptx ? "compute" : "sm", target.architecture);
  const std::string architecture_option = "--gpu-architecture=" + architecture;
  const std::array options = {architecture_option.c_str(), "--fmad=false", "--disable-warnings"};
  const nvrtcResult code = nvrtcCompileProgram(program, options.size(), options.data());
  if (code == NVRTC_ERROR_OUT_OF_MEMORY) return checked_nvrtc("nvrtcCompileProgram", code);
  if (code != NVRTC_SUCCESS) {
    return error(absl::StatusCode::kInternal, "%s cannot compile for %s: %s: %s", compiler_version(), architecture,
                 nvrtcGetErrorString(code), log_of(program));
  }

  const auto get_size = target.is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize;
  const auto get_image = target.is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN;
  size_t size = 0;
  LZ_RETURN_IF_ERROR(checked_nvrtc("reading NVRTC's result", get_size(program, &size)));
  std::string image(size, '\0');
  LZ_RETURN_IF_ERROR(checked_nvrtc("reading NVRTC's result", get_image(program, image.data())));
  return image;
}

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return formatted("NVRTC %d.%d", major, minor);
}

absl::StatusOr<std::unique_ptr<gpu::Library>> load_image(std::string image) {
  auto library = std::make_unique<CudaLibrary>(std::move(image));
  LZ_RETURN_IF_ERROR(library->load());
  return library;
}

}  // namespace lazuli::cuda
