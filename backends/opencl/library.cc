#include "lazuli/backends/opencl/library.h"

#include <utility>
#include <vector>

#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

class OpenClLibrary final : public gpu::Library {
 public:
  OpenClLibrary(OwnedProgram program, cl_device_id device) : program_(std::move(program)), device_(device) {}

  absl::StatusOr<std::string> binary() const override {
    size_t size = 0;
    LZ_RETURN_IF_ERROR(checked("clGetProgramInfo",
                               clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr)));
    std::string binary(size, '\0');
    char* start = binary.data();
    LZ_RETURN_IF_ERROR(checked("clGetProgramInfo", clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof start,
                                                                    static_cast<void*>(&start), nullptr)));
    return binary;
  }

  absl::StatusOr<void*> kernel(const std::string& name) override {
    cl_int code = CL_SUCCESS;
    kernels_.emplace_back(clCreateKernel(program_.get(), name.c_str(), &code));
    LZ_RETURN_IF_ERROR(checked("clCreateKernel", code));
    return kernels_.back().get();
  }

  absl::StatusOr<int64_t> max_group_size(void* kernel) const override {
    size_t threads = 0;
    const cl_int code = clGetKernelWorkGroupInfo(static_cast<cl_kernel>(kernel), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                                 sizeof threads, &threads, nullptr);
    LZ_RETURN_IF_ERROR(checked("clGetKernelWorkGroupInfo", code));
    return static_cast<int64_t>(threads);
  }

 private:
  OwnedProgram program_;
  cl_device_id device_;
  std::vector<OwnedKernel> kernels_;
};

/// Runs clBuildProgram, which a program needs whether it was created from source or from a binary.
MadeLibrary finish_building(OwnedProgram program, cl_device_id device) {
  // By default OpenCL allows a division an error of 2.5 units in the last place, so x / x need not be 1.
  const bool can_round =
      (device_info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const char* const options =
      can_round ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";

  const absl::Status built =
      checked("clBuildProgram", clBuildProgram(program.get(), 1, &device, options, nullptr, nullptr));
  if (built.ok()) return std::make_unique<OpenClLibrary>(std::move(program), device);
  return error(built.code(), "%s: %s", built.message(),
               info_text(clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG));
}

}  // namespace

MadeLibrary build_library(cl_context context, cl_device_id device, const std::string& source) {
  cl_int code = CL_SUCCESS;
  const char* text = source.c_str();
  OwnedProgram program(clCreateProgramWithSource(context, 1, &text, nullptr, &code));
  LZ_RETURN_IF_ERROR(checked("clCreateProgramWithSource", code));
  return finish_building(std::move(program), device);
}

MadeLibrary load_library(cl_context context, cl_device_id device, const std::string& binary) {
  cl_int code = CL_SUCCESS;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  OwnedProgram program(clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, &code));
  LZ_RETURN_IF_ERROR(checked("clCreateProgramWithBinary", code));
  return finish_building(std::move(program), device);
}

}  // namespace lazuli::opencl
