#include "lazuli/backends/gpu/driver.h"

#include <utility>

#include "lazuli/backends/opencl/devices.h"
#include "lazuli/backends/opencl/gemm.h"
#include "lazuli/backends/opencl/library.h"
#include "lazuli/device/status.h"

namespace lazuli::opencl {
namespace {

cl_mem buffer_of(lz_address address) { return static_cast<cl_mem>(address.memory); }

class OpenClDriver final : public gpu::Driver {
 public:
  OpenClDriver(cl_device_id device, cl_context context, OwnedQueue queue)
      : device_(device), context_(context), queue_(std::move(queue)), traits_(traits_of(device)), blast_(device) {}
  ~OpenClDriver() override { clFinish(queue_.get()); }

  const gpu::Traits& traits() const override { return traits_; }
  /// A queue may hold work back until it is flushed.
  void leave() override { clFlush(queue_.get()); }

  absl::StatusOr<void*> allocate(int64_t bytes) override {
    cl_int code = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &code);
    LZ_RETURN_IF_ERROR(checked("clCreateBuffer", code));
    return buffer;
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

  absl::Status launch(void* handle, int64_t groups, std::span<gpu::Argument> arguments) override {
    auto* const kernel = static_cast<cl_kernel>(handle);
    for (cl_uint i = 0; i < arguments.size(); ++i) {
      LZ_RETURN_IF_ERROR(checked("clSetKernelArg", clSetKernelArg(kernel, i, sizeof arguments[i], &arguments[i])));
    }
    const size_t group_size = traits_.geometry.group_size;
    const size_t threads = groups * group_size;
    return checked("clEnqueueNDRangeKernel", clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &threads,
                                                                    &group_size, 0, nullptr, nullptr));
  }

  absl::Status clear(lz_address start, int64_t bytes) override {
    const cl_int zero = 0;
    return checked("clEnqueueFillBuffer", clEnqueueFillBuffer(queue_.get(), buffer_of(start), &zero, sizeof zero,
                                                              start.offset, bytes, 0, nullptr, nullptr));
  }

  absl::Status gemm(const gpu::Gemm& gemm) override { return blast_.enqueue(queue_.get(), gemm); }
  absl::Status finish() override { return checked("clFinish", clFinish(queue_.get())); }

  /// From marker to marker, since CLBlast gives an event for only the last of a product's kernels.
  absl::Status time(absl::FunctionRef<absl::Status(size_t)> enqueue, std::span<double> seconds) override {
    std::vector<OwnedEvent> markers;
    for (size_t i = 0; i <= seconds.size(); ++i) {
      cl_event marker = nullptr;
      LZ_RETURN_IF_ERROR(
          checked("clEnqueueMarkerWithWaitList", clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker)));
      markers.emplace_back(marker);
      LZ_RETURN_IF_ERROR(i < seconds.size() ? enqueue(i) : finish());
    }
    cl_ulong before = 0;
    for (size_t i = 0; i < markers.size(); ++i) {
      cl_ulong now = 0;
      LZ_RETURN_IF_ERROR(
          checked("clGetEventProfilingInfo",
                  clGetEventProfilingInfo(markers[i].get(), CL_PROFILING_COMMAND_END, sizeof now, &now, nullptr)));
      if (i > 0) seconds[i - 1] = now > before ? static_cast<double>(now - before) * 1e-9 : 0;
      before = now;
    }
    return absl::OkStatus();
  }

 private:
  cl_device_id device_;
  cl_context context_;
  OwnedQueue queue_;
  gpu::Traits traits_;
  Blast blast_;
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

absl::StatusOr<std::unique_ptr<Driver>> open_driver(const lz_options& options) { return opencl::open(options.index); }

}  // namespace lazuli::gpu
