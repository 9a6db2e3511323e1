#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "lazuli/tests/cuda/fake/machine.h"

struct CUctx_st {  // NOLINT(readability-identifier-naming): the driver's header names it.
  int device;
};

namespace lazuli::fake {
namespace {

constexpr int kDevices = 2;
std::array<CUctx_st, kDevices> contexts = {{{0}, {1}}};
thread_local CUcontext current = nullptr;

}  // namespace

Controls& controls() {
  static Controls shared;
  return shared;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "CUDA fake: a call breaks the rule that %s\n", rule);
  std::abort();
}

int current_device() {
  if (current == nullptr) cudaSetDevice(0);
  return current->device;
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  if (!controls().has_driver) return cudaErrorInsufficientDriver;
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "Fake"};
  properties->totalGlobalMem = size_t{1} << 32;
  properties->major = controls().architecture / 10;
  properties->minor = controls().architecture % 10;
  properties->maxThreadsPerBlock = controls().max_block;
  properties->maxGridSize[0] = controls().max_grid;
  properties->multiProcessorCount = 3;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current != nullptr ? current->device : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  require(device >= 0 && device < kDevices, "a device exists");
  controls().has_context.at(device) = true;  // As since CUDA 12.
  current = &contexts.at(device);
  return cudaSuccess;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

/// The linker sends a module's calls of dlopen here. This library stands in for the driver's and cuDNN's too.
void* __wrap_dlopen(const char* file, int flags) {  // NOLINT(readability-identifier-naming): the linker's name.
  const bool is_cudnn = std::string_view(file) == "libcudnn.so.9";
  require(is_cudnn || std::string_view(file) == "libcuda.so.1", "only the driver and cuDNN are loaded by name");
  if (is_cudnn && controls().cudnn == CudnnState::kMissing) return dlopen("libcudnn-that-is-missing.so", flags);
  Dl_info self;
  dladdr(&contexts, &self);
  return dlopen(self.dli_fname, flags);
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorStreamCaptureInvalidated) return "operation failed due to a previous error during capture";
  return error == cudaErrorMemoryAllocation ? "out of memory" : "error";
}
}

}  // namespace lazuli::fake
