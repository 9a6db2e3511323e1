#include "lazuli/backends/opencl/devices.h"

#include <CL/cl_ext.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>

#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

/// The OpenCL definitions of the types and macros that generated kernels are written in. Version 1.2 has no shuffles.
constexpr const char* kSpellings = R"(
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define THREAD_ID get_local_id(0)
#define GROUP_ID get_group_id(0)
#if GROUP_SIZE > 1
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define BARRIER()
#endif
#define FLOAT_FROM_BITS(bits) as_float(bits)
#define BITS_OF_FLOAT(x) as_uint(x)
#define WARP_SIZE 1
#define SHUFFLE_XOR(value, mask) (value)
#define ATOMIC_OR atomic_or
#define ATOMIC_INCREMENT atomic_inc
#define POPULATION_COUNT popcount
)";

constexpr const char* kF64Spellings = R"(
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define DOUBLE_FROM_BITS(bits) as_double(bits)
)";

/// OpenCL promises 1,024 bytes of parameters. With many more than this, a function would take long to compile.
constexpr int64_t kMinParameters = 128;
constexpr int64_t kMaxParameters = 512;

bool has_doubles(cl_device_id device) {
  return absl::StrContains(info_text(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS), "cl_khr_fp64");
}

/// Some loaders and drivers fail when two threads make their first calls at once.
std::mutex discovery_mutex;

}  // namespace

absl::StatusOr<std::vector<cl_device_id>> find_devices() {
  const std::scoped_lock lock(discovery_mutex);
  cl_uint count = 0;
  const cl_int code = clGetPlatformIDs(0, nullptr, &count);
  if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0)) {
    return absl::UnavailableError("no OpenCL driver is installed");
  }
  LZ_RETURN_IF_ERROR(checked("clGetPlatformIDs", code));
  std::vector<cl_platform_id> platforms(count);
  LZ_RETURN_IF_ERROR(checked("clGetPlatformIDs", clGetPlatformIDs(count, platforms.data(), nullptr)));

  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
    const size_t first = devices.size();
    devices.resize(first + count);
    LZ_RETURN_IF_ERROR(
        checked("clGetDeviceIDs", clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices[first], nullptr)));
  }

  std::ranges::stable_partition(devices, [](cl_device_id device) {
    return (device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return devices;
}

absl::StatusOr<cl_context> context_of(cl_device_id device) {
  static std::map<cl_device_id, cl_context> contexts;
  const std::scoped_lock lock(discovery_mutex);
  cl_context& context = contexts[device];
  cl_int code = CL_SUCCESS;
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM)), 0};
  if (context == nullptr) context = clCreateContext(properties.data(), 1, &device, nullptr, nullptr, &code);
  LZ_RETURN_IF_ERROR(checked("clCreateContext", code));
  return context;
}

gpu::Traits traits_of_typical_gpu() {
  constexpr int64_t kComputeUnits = 96;
  return {.description = "a GPU that is not there",
          .spellings = kSpellings,
          .f64_spellings = kF64Spellings,
          .geometry = {gpu::kMaxGroupSize, INT32_MAX / gpu::kMaxGroupSize, kComputeUnits, kMinParameters},
          .has_gemm = true};
}

gpu::Traits traits_of(cl_device_id device) {
  auto* const platform = device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::string description = absl::StrCat(info_text(clGetDeviceInfo, device, CL_DEVICE_NAME), ", ",
                                               info_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ",
                                               info_text(clGetDeviceInfo, device, CL_DRIVER_VERSION));

  // The work-group size is the largest power of two that the device allows, up to the code generator's own limit.
  const size_t largest_group = std::min(device_info<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                        device_info<std::array<size_t, 16>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  const auto allowed_size = std::clamp<int64_t>(std::bit_floor(largest_group), 1, gpu::kMaxGroupSize);

  // A CPU runs a group on one core, so its compiler has to turn barriers into loops. PoCL's gives wrong code or crashes
  // where they stand under conditions, as they do in a launch of several passes. Groups of one thread need none.
  const bool is_cpu = (device_info<cl_device_type>(device, CL_DEVICE_TYPE) &
                       (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) == CL_DEVICE_TYPE_CPU;
  const int64_t group_size = is_cpu ? 1 : allowed_size;

  return {.description = description,
          .identity = description + info_text(clGetPlatformInfo, platform, CL_PLATFORM_VERSION) +
                      info_text(clGetDeviceInfo, device, CL_DEVICE_VERSION),
          .spellings = kSpellings,
          .f64_spellings = has_doubles(device) ? kF64Spellings : "",
          // Many drivers count a launch's threads in 32 bits.
          .geometry = {group_size, INT32_MAX / group_size,
                       std::max<int64_t>(device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), 1),
                       std::clamp<int64_t>(
                           device_info<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / sizeof(gpu::Argument),
                           kMinParameters, kMaxParameters)},
          // CLBlast does not shrink its work groups to fit a device, so a device with small ones gets no GEMM.
          .has_gemm = allowed_size == gpu::kMaxGroupSize};
}

}  // namespace lazuli::opencl
