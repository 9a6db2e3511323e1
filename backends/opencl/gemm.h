#pragma once

#include <array>
#include <optional>

#include "lazuli/backends/gpu/driver.h"
#include "lazuli/backends/opencl/handles.h"

namespace lazuli::opencl {

/// Matrix products on one device, by CLBlast.
class Blast {
 public:
  explicit Blast(cl_device_id device) : device_(device) {}

  absl::Status enqueue(cl_command_queue queue, const gpu::Gemm& gemm);

 private:
  cl_device_id device_;
  /// For f32 and f64, the m·n·k from which CLBlast changes to its kernels for large products.
  std::array<std::optional<double>, 2> large_products_;
};

}  // namespace lazuli::opencl
