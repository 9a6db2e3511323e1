#include "lazuli/tests/opencl/strict_driver.h"

#include <CL/cl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <string>
#include <vector>

/// The driver's own function of this name.
#define LZ_REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace lazuli::strict_driver {
namespace {

struct BufferState {
  size_t bytes = 0;
  bool is_allocated = false;
};

std::map<cl_mem, BufferState> buffers;
/// The buffers among each kernel's arguments, by their place.
std::map<cl_kernel, std::map<cl_uint, cl_mem>> buffer_arguments;

/// Whether there is memory for a use of the buffer.
bool allocate_for_use(cl_mem buffer) {
  const auto found = buffers.find(buffer);
  if (found == buffers.end() || found->second.is_allocated) return true;
  found->second.is_allocated = allocated_bytes() + found->second.bytes <= controls().memory_limit;
  return found->second.is_allocated;
}

std::string name_of(cl_kernel kernel) {
  std::array<char, 128> name = {};
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, name.size(), name.data(), nullptr);
  return name.data();
}

size_t group_limit_of(cl_kernel kernel) {
  return name_of(kernel).starts_with("kernel") ? controls().kernel_group_limit : SIZE_MAX;
}

}  // namespace

Controls& controls() {
  static Controls shared;
  return shared;
}

size_t allocated_bytes() {
  size_t total = 0;
  for (const auto& [buffer, state] : buffers) total += state.is_allocated ? state.bytes : 0;
  return total;
}

extern "C" {

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host_memory, cl_int* code) {
  std::vector<std::byte> not_numbers;
  if (host_memory == nullptr) {
    not_numbers.assign(bytes, std::byte{0xff});
    host_memory = not_numbers.data();
    flags |= CL_MEM_COPY_HOST_PTR;
  }
  cl_mem buffer = LZ_REAL(clCreateBuffer)(context, flags, bytes, host_memory, code);
  buffers[buffer] = {bytes};
  ++controls().buffers_created;
  return buffer;
}

cl_int clReleaseMemObject(cl_mem buffer) {
  buffers.erase(buffer);
  return LZ_REAL(clReleaseMemObject)(buffer);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,
                            const void* from, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (!allocate_for_use(buffer)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return LZ_REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, bytes, from, wait_count, waits, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void* pattern, size_t pattern_bytes,
                           size_t offset, size_t bytes, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (!allocate_for_use(buffer)) return CL_OUT_OF_RESOURCES;  // Drivers use either code.
  return LZ_REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_bytes, offset, bytes, wait_count, waits, event);
}

cl_int clReleaseKernel(cl_kernel kernel) {
  buffer_arguments.erase(kernel);
  return LZ_REAL(clReleaseKernel)(kernel);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint place, size_t bytes, const void* value) {
  buffer_arguments[kernel][place] =
      bytes == sizeof(cl_mem) && value != nullptr ? *static_cast<const cl_mem*>(value) : nullptr;
  return LZ_REAL(clSetKernelArg)(kernel, place, bytes, value);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t bytes, void* value, size_t* written) {
  const cl_int code = LZ_REAL(clGetDeviceInfo)(device, name, bytes, value, written);
  if (name == CL_DEVICE_TYPE && value != nullptr && controls().passes_for_gpu)
    *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
  return code;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t bytes,
                                void* value, size_t* written) {
  const cl_int code = LZ_REAL(clGetKernelWorkGroupInfo)(kernel, device, name, bytes, value, written);
  if (code == CL_SUCCESS && name == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr) {
    size_t& threads = *static_cast<size_t*>(value);
    threads = std::min(threads, group_limit_of(kernel));
  }
  return code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t* offsets,
                              const size_t* threads, const size_t* group, cl_uint wait_count, const cl_event* waits,
                              cl_event* event) {
  if (group != nullptr && group[0] > group_limit_of(kernel)) return CL_INVALID_WORK_GROUP_SIZE;
  for (const auto& [place, buffer] : buffer_arguments[kernel]) {
    if (!allocate_for_use(buffer)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  ++controls().launches;
  if (name_of(kernel) == "Xgemm") ++controls().large_gemms;
  return LZ_REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offsets, threads, group, wait_count, waits, event);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t bytes, void* value, size_t* written) {
  const cl_int code = LZ_REAL(clGetEventProfilingInfo)(event, name, bytes, value, written);
  cl_command_type command = 0;
  clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof command, &command, nullptr);
  if (command == CL_COMMAND_MARKER || command == CL_COMMAND_BARRIER) std::memset(value, 0, bytes);
  return code;
}
}

}  // namespace lazuli::strict_driver
