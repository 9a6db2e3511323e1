#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

namespace lazuli::fake {
namespace {

constexpr int kPinned = -1;

struct Allocation {
  std::vector<std::byte> bytes;
  int device = kPinned;
};

std::map<const void*, Allocation, std::greater<>> allocations;

bool lies_in(int device, const void* start, size_t bytes) {
  const auto found = allocations.lower_bound(start);
  return found != allocations.end() && found->second.device == device &&
         static_cast<const std::byte*>(start) + bytes <= std::to_address(found->second.bytes.end());
}

cudaError_t allocate(void** memory, size_t bytes, int device, int64_t& total) {
  require(!is_any_capturing(), "nothing is allocated during a capture");
  if (total + static_cast<int64_t>(bytes) > controls().memory_limit) return cudaErrorMemoryAllocation;
  Allocation made = {std::vector(bytes, std::byte{0xff}), device};  // NaN, so that reading it unwritten shows.
  total += std::ssize(made.bytes);
  *memory = made.bytes.data();
  allocations[*memory] = std::move(made);
  return cudaSuccess;
}

cudaError_t release(void* memory, int device, int64_t& total) {
  require(allocations.contains(memory) && allocations[memory].device == device, "memory is freed once, as what it is");
  finish_all();
  total -= std::ssize(allocations.extract(memory).mapped().bytes);
  return cudaSuccess;
}

}  // namespace

bool is_on_device(const void* start, size_t bytes) { return lies_in(current_device(), start, bytes); }

extern "C" {

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return allocate(memory, bytes, current_device(), controls().device_bytes);
}
cudaError_t cudaFree(void* memory) { return release(memory, current_device(), controls().device_bytes); }
cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return allocate(memory, bytes, kPinned, controls().pinned_bytes);
}
cudaError_t cudaFreeHost(void* memory) { return release(memory, kPinned, controls().pinned_bytes); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *total_bytes = controls().memory_limit;
  *free_bytes = std::max<int64_t>(controls().memory_limit - controls().device_bytes, 0);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  require(is_on_device(to, bytes) == (kind != cudaMemcpyDeviceToHost), "a copy's target is where its kind says");
  require(is_on_device(from, bytes) == (kind != cudaMemcpyHostToDevice), "a copy's source is where its kind says");
  if (kind == cudaMemcpyHostToDevice) {
    require(lies_in(kPinned, from, bytes), "only pinned memory is uploaded without blocking");
    if (!has_had_kernels(stream)) controls().bytes_beside_kernels += static_cast<int64_t>(bytes);
  }
  if (kind == cudaMemcpyDeviceToHost) ++controls().downloads;
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  require(is_on_device(start, bytes), "a memset stays within an allocation");
  enqueue(stream, [=] { std::memset(start, value, bytes); });
  return cudaSuccess;
}
}

}  // namespace lazuli::fake
