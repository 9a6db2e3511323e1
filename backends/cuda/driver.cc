#include "lazuli/backends/gpu/runtime/driver.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lazuli/backends/cuda/blas.h"
#include "lazuli/backends/cuda/cudnn.h"
#include "lazuli/backends/cuda/device_guard.h"
#include "lazuli/backends/cuda/graph.h"
#include "lazuli/backends/cuda/library.h"
#include "lazuli/backends/cuda/uploader.h"
#include "lazuli/base/status.h"

namespace lazuli::cuda {
namespace {

/// The CUDA definitions of the types and macros that generated kernels are written in. Contraction into fused
/// multiply-adds is switched off by an option of NVRTC, and so needs no pragma here. Without the 1 in the launch
/// bounds, ptxas would spill registers to make room for more blocks.
constexpr const char* kSpellings = R"(
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE, 1)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD_ID threadIdx.x
#define GROUP_ID blockIdx.x
#define BARRIER() __syncthreads()
#define FLOAT_FROM_BITS(bits) __uint_as_float(bits)
#define BITS_OF_FLOAT(x) __float_as_uint(x)
#define WARP_SIZE 32
#define SHUFFLE_XOR(value, mask) __shfl_xor_sync(0xffffffffu, value, mask)
#define ATOMIC_OR atomicOr
#define ATOMIC_INCREMENT(to) atomicAdd(to, 1u)
#define POPULATION_COUNT __popc
)";

constexpr const char* kF64Spellings = R"(
#define DOUBLE_FROM_BITS(bits) __longlong_as_double(bits)
)";

/// Every card takes 4 KiB of them.
constexpr int64_t kMaxParameters = 512;

std::string architecture_of(const cudaDeviceProp& device) { return formatted("sm_%d%d", device.major, device.minor); }

gpu::Traits traits_of(const cudaDeviceProp& device, bool allow_tf32) {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  const std::string description = formatted("%s, %s, %.0f GiB", device.name, architecture_of(device),
                                            static_cast<double>(device.totalGlobalMem) / (1 << 30));
  return {.description = description + (allow_tf32 ? ", TF32" : ""),
          .identity = formatted("%s, %s, driver %d", description, compiler_version(), driver_version),
          .spellings = kSpellings,
          .f64_spellings = kF64Spellings,
          .geometry = {std::min<int64_t>(device.maxThreadsPerBlock, gpu::kMaxGroupSize), device.maxGridSize[0],
                       device.multiProcessorCount, kMaxParameters},
          .has_gemm = true,
          .has_narrow_gemm = true};
}

/// The gpu::Driver for one CUDA device. All kernels and GEMMs run on one stream.
class CudaDriver final : public gpu::Driver {
 public:
  CudaDriver(const lz_options& options, const cudaDeviceProp& device, const Target& target)
      : index_(options.index), target_(target), traits_(traits_of(device, options.allow_tf32 != 0)) {}

  ~CudaDriver() override {
    enter();
    if (stream_ != nullptr) finish().IgnoreError();
    cudnn_.reset();
    marks_.clear();
    blas_.reset();
    uploader_.reset();
    stream_.reset();
    leave();
  }

  absl::Status start(bool allow_tf32) {
    LZ_RETURN_IF_ERROR(checked("cudaSetDevice", guard_->status()));
    LZ_ASSIGN_OR_RETURN(stream_, make_stream());
    uploader_.emplace(stream_.get());
    blas_.emplace(stream_.get(), allow_tf32);
    allows_tf32_ = allow_tf32;
    return absl::OkStatus();
  }

  const gpu::Traits& traits() const override { return traits_; }

  void enter() override { guard_.emplace(index_); }
  void leave() override { guard_.reset(); }

  absl::StatusOr<void*> allocate(int64_t bytes) override {
    LZ_ASSIGN_OR_RETURN(DeviceMemory memory, allocate_on_device(bytes));
    return memory.release();
  }

  void release(void* memory) override {
    finish().IgnoreError();
    cudaFree(memory);
  }

  absl::Status upload(lz_address to, const void* from, int64_t bytes) override {
    return uploader_->upload(pointer_to(to), from, bytes);
  }

  absl::Status download(void* to, lz_address from, int64_t bytes) override {
    LZ_RETURN_IF_ERROR(checked("cudaMemcpyAsync",
                               cudaMemcpyAsync(to, pointer_to(from), bytes, cudaMemcpyDeviceToHost, stream_.get())));
    return finish();
  }

  absl::StatusOr<std::unique_ptr<gpu::Library>> build(const std::string& source) override {
    LZ_ASSIGN_OR_RETURN(std::string image, compile_image(source, target_));
    return load_image(std::move(image));
  }

  absl::StatusOr<std::unique_ptr<gpu::Library>> load(const std::string& binary) override { return load_image(binary); }

  absl::Status launch(void* kernel, int64_t groups, int64_t group_size, std::span<gpu::Argument> arguments) override {
    argument_pointers_.clear();
    for (gpu::Argument& argument : arguments) argument_pointers_.push_back(&argument);
    return checked("cudaLaunchKernel", cudaLaunchKernel(kernel, dim3(groups), dim3(group_size),
                                                        argument_pointers_.data(), 0, stream_.get()));
  }

  absl::Status clear(lz_address start, int64_t bytes) override {
    return checked("cudaMemsetAsync", cudaMemsetAsync(pointer_to(start), 0, bytes, stream_.get()));
  }

  absl::Status gemm(const gpu::Gemm& gemm) override { return blas_->gemm(gemm); }
  absl::Status finish() override { return checked("cudaStreamSynchronize", cudaStreamSynchronize(stream_.get())); }

  absl::Status mark(int milestone) override {
    OwnedEvent& event = marks_[milestone];
    if (event == nullptr) {
      LZ_ASSIGN_OR_RETURN(event, make_event(cudaEventDisableTiming));
    }
    return checked("cudaEventRecord", cudaEventRecord(event.get(), stream_.get()));
  }

  absl::Status wait_for_mark(int milestone) override {
    const OwnedEvent& event = marks_[milestone];
    return event == nullptr ? finish() : checked("cudaEventSynchronize", cudaEventSynchronize(event.get()));
  }

  bool has_convolution_library() override {
    if (!std::exchange(has_looked_for_cudnn_, true)) cudnn_ = Cudnn::load(stream_.get(), allows_tf32_);
    return cudnn_ != nullptr;
  }
  absl::Status prepare_convolution(const gpu::Convolution& convolution) override {
    return cudnn_->prepare(convolution);
  }
  absl::Status convolve(const gpu::Convolution& convolution) override { return cudnn_->convolve(convolution); }

  absl::Status time(absl::FunctionRef<absl::Status(size_t)> enqueue, std::span<double> seconds) override {
    // Command i runs between the events i and i + 1.
    std::vector<OwnedEvent> events(seconds.size() + 1);
    for (OwnedEvent& event : events) {
      LZ_ASSIGN_OR_RETURN(event, make_event(cudaEventDefault));
    }

    for (size_t i = 0; i < events.size(); ++i) {
      LZ_RETURN_IF_ERROR(checked("cudaEventRecord", cudaEventRecord(events[i].get(), stream_.get())));
      LZ_RETURN_IF_ERROR(i < seconds.size() ? enqueue(i) : finish());
    }

    for (size_t i = 0; i < seconds.size(); ++i) {
      float milliseconds = 0;
      LZ_RETURN_IF_ERROR(
          checked("cudaEventElapsedTime", cudaEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get())));
      seconds[i] = milliseconds * 1e-3;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<gpu::Recording>> record(absl::FunctionRef<absl::Status()> enqueue) override {
    return capture_graph(stream_.get(), enqueue);
  }

 private:
  int index_;
  std::optional<DeviceGuard> guard_;
  Target target_;
  gpu::Traits traits_;
  OwnedStream stream_;
  std::optional<Uploader> uploader_;
  std::optional<Blas> blas_;
  bool allows_tf32_ = false;
  bool has_looked_for_cudnn_ = false;
  std::unique_ptr<Cudnn> cudnn_;
  std::map<int, OwnedEvent> marks_;
  /// The addresses of a launch's arguments. It is a member so that launching does not allocate.
  std::vector<void*> argument_pointers_;
};

}  // namespace
}  // namespace lazuli::cuda

namespace lazuli::gpu {

const char* backend_name() { return "cuda"; }

absl::StatusOr<int> count_devices() {
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (code == cudaErrorInsufficientDriver) {
    return error(absl::StatusCode::kUnavailable, "no NVIDIA driver is installed, or it is too old for CUDA %d",
                 CUDART_VERSION / 1000);
  }
  LZ_RETURN_IF_ERROR(cuda::checked("cudaGetDeviceCount", code));
  return count;
}

Traits typical_traits(const lz_options& options) {
  cudaDeviceProp h100 = {.name = "an H100 that is not there"};
  h100.totalGlobalMem = size_t{80} << 30;
  h100.major = 9;
  h100.maxThreadsPerBlock = 1024;
  h100.maxGridSize[0] = INT32_MAX;
  h100.multiProcessorCount = 132;
  return cuda::traits_of(h100, options.allow_tf32 != 0);
}

absl::StatusOr<std::unique_ptr<Driver>> open_driver(const lz_options& options) {
  cudaDeviceProp device = {};
  LZ_RETURN_IF_ERROR(cuda::checked("cudaGetDeviceProperties", cudaGetDeviceProperties(&device, options.index)));
  LZ_ASSIGN_OR_RETURN(const cuda::Target target, cuda::choose_target(10 * device.major + device.minor));

  auto driver = std::make_unique<cuda::CudaDriver>(options, device, target);
  driver->enter();
  const absl::Status started = driver->start(options.allow_tf32 != 0);
  driver->leave();
  LZ_RETURN_IF_ERROR(started);
  return driver;
}

}  // namespace lazuli::gpu
