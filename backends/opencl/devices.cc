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

/// The OpenCL definitions of the types and macros that generated kernels are written in.
///
/// OpenCL 1.2 has no atomics for floats, so an addition is a compare-and-swap loop. Its first guess at the old value is
/// 0, which avoids a plain read that would be a data race.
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
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define FLOAT_FROM_BITS(bits) as_float(bits)
#define BITS_OF_FLOAT(x) as_uint(x)
FUNCTION void atomic_add_float(GLOBAL float* target, float value) {
  int guess, found = 0;
  do {
    guess = found;
    found = atomic_cmpxchg((volatile GLOBAL int*)target, guess, as_int(as_float(guess) + value));
  } while (found != guess);
}
)";

constexpr const char* kF64Spellings = R"(
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define DOUBLE_FROM_BITS(bits) as_double(bits)
FUNCTION void atomic_add_double(GLOBAL double* target, double value) {
  long guess, found = 0;
  do {
    guess = found;
    found = atom_cmpxchg((volatile GLOBAL long*)target, guess, as_long(as_double(guess) + value));
  } while (found != guess);
}
)";

/// f64 needs 64-bit atomics as well as doubles, for atomic_add_double.
bool has_doubles(cl_device_id device) {
  const std::string extensions = info_text(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS);
  return absl::StrContains(extensions, "cl_khr_fp64") && absl::StrContains(extensions, "cl_khr_int64_base_atomics");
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

gpu::Traits traits_of(cl_device_id device) {
  auto* const platform = device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::string description = absl::StrCat(info_text(clGetDeviceInfo, device, CL_DEVICE_NAME), ", ",
                                               info_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ",
                                               info_text(clGetDeviceInfo, device, CL_DRIVER_VERSION));

  // The work-group size is the largest power of two that the device allows, up to the code generator's own limit.
  const size_t largest_group = std::min(device_info<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                        device_info<std::array<size_t, 16>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  const auto group_size = std::clamp<int64_t>(std::bit_floor(largest_group), 1, gpu::kMaxGroupSize);

  return {.description = description,
          .identity = description + info_text(clGetPlatformInfo, platform, CL_PLATFORM_VERSION) +
                      info_text(clGetDeviceInfo, device, CL_DEVICE_VERSION),
          .spellings = kSpellings,
          .f64_spellings = has_doubles(device) ? kF64Spellings : "",
          // Many drivers count a launch's threads in 32 bits.
          .geometry = {group_size, INT32_MAX / group_size,
                       std::max<int64_t>(device_info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), 1)},
          // CLBlast does not shrink its work groups to fit a device, so a device with small ones gets no GEMM.
          .has_gemm = group_size == gpu::kMaxGroupSize};
}

}  // namespace lazuli::opencl
