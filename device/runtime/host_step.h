// Running the operations of kernel/host_operations.h.
#pragma once

#include <memory>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"

namespace lazuli {

class Runner;
struct Workspace;

/// A host kernel, made ready to run.
class HostStep {
 public:
  /// Where the kernel stands. All of it has to outlive the step.
  struct Context {
    const Device& device;
    const Plan& plan;
    const OperationList& operations;
    const Kernel& kernel;
    /// For copies between the host and the device.
    Queue& queue;
    Workspace& workspace;
    bool optimize;
  };

  static absl::StatusOr<std::unique_ptr<HostStep>> create(const Context& context);

  virtual ~HostStep() = default;

  /// All earlier kernels have finished, and so has this step when it returns.
  virtual absl::Status run(const Launch& launch) = 0;

  /// As Executable::prepare.
  virtual absl::Status prepare(const Launch& /*launch*/) { return absl::OkStatus(); }

  /// Null unless it is a loop.
  virtual const Runner* body() const { return nullptr; }
};

}  // namespace lazuli
