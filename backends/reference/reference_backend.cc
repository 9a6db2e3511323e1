#include "lazuli/backends/reference/reference_backend.h"

#include <algorithm>

#include "lazuli/backends/host/host_backend.h"
#include "lazuli/backends/reference/reference_kernels.h"

namespace lazuli::reference {
namespace {

class ReferenceExecutable final : public HostExecutable {
 public:
  explicit ReferenceExecutable(const Plan& plan) : plan_(plan) {}

  absl::Status run(const Launch& launch, std::optional<Fault>& fault) override {
    size_t index = 0;
    for (const Phase& phase : plan_.phases) {
      for (const Kernel& kernel : phase.kernels) {
        const Stopwatch stopwatch(launch.seconds, index++);
        if (phase.commits != launch.commit) continue;
        if (const std::optional<Fault> found = run_kernel(kernel, plan_, launch)) raise_fault(fault, *found);
      }
    }
    return absl::OkStatus();
  }

  BackendMemory memory(int64_t batch) const override {
    double largest = 0;
    for (const Phase& phase : plan_.phases) {
      for (const Kernel& kernel : phase.kernels) {
        if (!sums_whole_output(kernel)) continue;
        const Shape& shape = plan_.tensors[kernel.outputs[0].tensor].type.shape;
        const double samples = shape.batched() ? static_cast<double>(batch) : 1;
        largest = std::max(largest, static_cast<double>(shape.elements()) * samples);
      }
    }
    return {.scratch = largest * sizeof(double)};
  }

 private:
  const Plan& plan_;
};

/// It takes convolution and attention whole, so that it is an independent check of their decompositions.
/// It does not claim to read host memory, so that programs use the uploads that a GPU needs.
class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend()
      : HostBackend(
            {.name = "reference",
             .description = "plain loops that sum in double",
             .limits = {.kernels = kBasicKernels | kConvolutionKernels | kAttentionKernels, .layouts = ~uint64_t{0}}}) {
  }

  absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) override {
    return std::make_unique<ReferenceExecutable>(plan);
  }
};

}  // namespace

std::shared_ptr<Backend> open_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace lazuli::reference
