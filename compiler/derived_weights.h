#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/runtime/runner.h"

namespace lazuli {

/// The part of an inference program that depends on the parameters alone, such as filters in another layout. It runs
/// only when the parameters have changed.
class DerivedWeights {
 public:
  /// Takes that part out of `operations`, in which its results become external tensors. Returns nothing if there is no
  /// such part. In both cases the parameters, and all that is computed from them alone, are marked is_steady.
  /// `is_parameter` is asked about each external tensor.
  static absl::StatusOr<std::optional<DerivedWeights>> split_from(
      OperationList& operations, const Device& device, absl::FunctionRef<bool(const TensorInfo&)> is_parameter);

  /// Its tensors have the numbers that they had in `operations`. The caller binds the parameters.
  Runner& runner() const { return *runner_; }

  /// Brings the weights up to `version` of the parameters, and binds them to `reader`.
  absl::Status refresh(uint64_t version, Runner& reader);

 private:
  std::unique_ptr<Runner> runner_;
  std::vector<int> results_;
  std::optional<uint64_t> version_;
};

}  // namespace lazuli
