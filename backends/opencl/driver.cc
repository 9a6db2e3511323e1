#include "lazuli/backends/gpu/runtime/driver.h"

#include <absl/cleanup/cleanup.h>

#include <utility>
#include <vector>

#include "lazuli/backends/opencl/devices.h"
#include "lazuli/backends/opencl/gemm.h"
#include "lazuli/backends/opencl/library.h"
#include "lazuli/backends/opencl/stopwatch.h"
#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

cl_mem buffer_of(lz_address address) { return static_cast<cl_mem>(address.memory); }

class OpenClDriver final : public gpu::Driver {
 public:
  OpenClDriver(cl_device_id device, cl_context context, OwnedQueue queue)
      : device_(device),
        context_(context),
        queue_(std::move(queue)),
        traits_(traits_of(device)),
        blast_(device, context, queue_.get()) {}
  ~OpenClDriver() override { clFinish(queue_.get()); }

  const gpu::Traits& traits() const override { return traits_; }
  /// A queue may hold work back until it is flushed.
  void leave() override { clFlush(queue_.get()); }

  absl::StatusOr<void*> allocate(int64_t bytes) override {
    LZ_ASSIGN_OR_RETURN(OwnedBuffer buffer, make_buffer(context_, queue_.get(), bytes));
    return buffer.release();
  }

  void release(void* memory) override { clReleaseMemObject(static_cast<cl_mem>(memory)); }

  absl::Status upload(lz_address to, const void* from, int64_t bytes) override {
    return checked("clEnqueueWriteBuffer", clEnqueueWriteBuffer(queue_.get(), buffer_of(to), CL_TRUE, to.offset, bytes,
                                                                from, 0, nullptr, nullptr));
  }

  absl::Status download(void* to, lz_address from, int64_t bytes) override {
    return checked("clEnqueueReadBuffer", clEnqueueReadBuffer(queue_.get(), buffer_of(from), CL_TRUE, from.offset,
                                                              bytes, to, 0, nullptr, nullptr));
  }

  MadeLibrary build(const std::string& source) override { return build_library(context_, device_, source); }
  MadeLibrary load(const std::string& binary) override { return load_library(context_, device_, binary); }

  absl::Status launch(void* handle, int64_t groups, int64_t group_size, std::span<gpu::Argument> arguments) override {
    auto* const kernel = static_cast<cl_kernel>(handle);
    for (cl_uint i = 0; i < arguments.size(); ++i) {
      LZ_RETURN_IF_ERROR(checked("clSetKernelArg", clSetKernelArg(kernel, i, sizeof arguments[i], &arguments[i])));
    }
    const size_t threads_of_group = group_size;
    const size_t threads = groups * group_size;
    return checked("clEnqueueNDRangeKernel",
                   clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &threads, &threads_of_group, 0, nullptr,
                                          next_event_of(stopwatch_)));
  }

  absl::Status clear(lz_address start, int64_t bytes) override {
    return enqueue_zeros(queue_.get(), buffer_of(start), start.offset, bytes, next_event_of(stopwatch_));
  }

  absl::Status gemm(const gpu::Gemm& gemm) override { return blast_.enqueue(gemm, stopwatch_); }
  absl::Status finish() override { return checked("clFinish", clFinish(queue_.get())); }

  absl::Status time(absl::FunctionRef<absl::Status(size_t)> enqueue, std::span<double> seconds) override {
    std::vector<Stopwatch> stopwatches(seconds.size());
    for (size_t i = 0; i < seconds.size(); ++i) {
      stopwatch_ = &stopwatches[i];
      const absl::Cleanup stop = [this] { stopwatch_ = nullptr; };
      LZ_RETURN_IF_ERROR(enqueue(i));
    }
    LZ_RETURN_IF_ERROR(finish());
    for (size_t i = 0; i < seconds.size(); ++i) {
      LZ_ASSIGN_OR_RETURN(seconds[i], stopwatches[i].seconds());
    }
    return absl::OkStatus();
  }

 private:
  cl_device_id device_;
  cl_context context_;
  OwnedQueue queue_;
  gpu::Traits traits_;
  Blast blast_;
  /// Null unless commands are being timed.
  Stopwatch* stopwatch_ = nullptr;
};

absl::StatusOr<std::unique_ptr<gpu::Driver>> open(int index) {
  LZ_ASSIGN_OR_RETURN(const std::vector<cl_device_id> devices, find_devices());
  if (index >= std::ssize(devices)) return absl::UnavailableError("the device has gone");
  LZ_ASSIGN_OR_RETURN(cl_context context, context_of(devices[index]));
  cl_int code = CL_SUCCESS;
  OwnedQueue queue(clCreateCommandQueue(context, devices[index], CL_QUEUE_PROFILING_ENABLE, &code));
  LZ_RETURN_IF_ERROR(checked("clCreateCommandQueue", code));
  return std::make_unique<OpenClDriver>(devices[index], context, std::move(queue));
}

}  // namespace
}  // namespace lazuli::opencl

namespace lazuli::gpu {

const char* backend_name() { return "opencl"; }

absl::StatusOr<int> count_devices() {
  LZ_ASSIGN_OR_RETURN(const std::vector<cl_device_id> devices, opencl::find_devices());
  return static_cast<int>(devices.size());
}

Traits typical_traits(const lz_options& /*options*/) { return opencl::traits_of_typical_gpu(); }

absl::StatusOr<std::unique_ptr<Driver>> open_driver(const lz_options& options) { return opencl::open(options.index); }

}  // namespace lazuli::gpu
