#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/runtime/runner.h"

namespace lazuli {

/// The part of an inference program that depends on parameters alone, such as filters in another layout or with a batch
/// normalisation folded in. It runs only when they have changed.
class DerivedWeights {
 public:
  /// Takes that part out of `operations`, where what it computes becomes external. `is_parameter` is asked about the
  /// external tensors. Nothing if there is no such part. Either way, parameters and what follows from them become
  /// steady.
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
