#include <cstdio>
#include <cstdlib>

#include "lazuli/tests/cuda/stand_in/machine.h"

namespace lazuli::stand_in {
namespace {

constexpr int kDevices = 2;
thread_local int current = 0;

}  // namespace

Controls& controls() {
  static Controls shared;
  return shared;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "CUDA stand-in: a call breaks the rule that %s\n", rule);
  std::abort();
}

int current_device() { return current; }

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
  *properties = {.name = "Stand-in"};
  properties->totalGlobalMem = size_t{1} << 32;
  properties->major = 9;
  properties->maxThreadsPerBlock = 1024;
  properties->maxGridSize[0] = kMaxGrid;
  properties->multiProcessorCount = 3;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  require(device >= 0 && device < kDevices, "a device exists");
  current = device;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "error";
}
}

}  // namespace lazuli::stand_in
