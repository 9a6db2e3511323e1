// Running cases on one device.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/runtime/runner.h"

namespace lazuli::conformance {

/// A tensor's bytes, with a guard zone before them and one after. The latter also covers the samples that a smaller
/// batch lacks.
using Image = std::vector<std::byte>;

/// An odd number of elements, so that no tensor is aligned further than plugin.h promises.
inline constexpr int64_t kGuardElements = 64;
/// Guard zones repeat this. It is a NaN of either type and a wild index, so that reading one shows too.
inline constexpr uint32_t kGuardBits = 0x7ff8dead;
inline constexpr int64_t kLargestBatch = 67;

/// The same for the same arguments.
Image initial_image(const Tensor& tensor, int64_t batch, uint32_t seed);

struct Outcome {
  absl::Status checks;
  std::vector<Image> images;
};

/// Cases compiled for a device as one program, with memory for their tensors.
class Trial {
 public:
  /// The cases outlive it.
  static absl::StatusOr<Trial> create(const Device& device, std::span<const Case> cases, bool optimize);

  /// Runs and commits once, from `images`: one for each tensor of each case.
  absl::StatusOr<Outcome> run(int64_t batch, std::vector<Image> images);

 private:
  std::vector<std::shared_ptr<void>> memories_;
  /// Where each image starts.
  std::vector<Address> addresses_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace lazuli::conformance
