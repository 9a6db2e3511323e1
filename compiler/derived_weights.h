#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/runtime/runner.h"

namespace lazuli {

/// The part of an inference program that depends on the parameters alone, such as filters in another layout.
struct Derivation {
  /// Takes that part out of `operations`, in which its results become external tensors. There may be none. The
  /// parameters, and all that is computed from them alone, are marked is_steady. `is_parameter` is asked about each
  /// external tensor.
  static Derivation split_from(OperationList& operations, const Limits& limits,
                               absl::FunctionRef<bool(const TensorInfo&)> is_parameter);

  /// Its tensors have the numbers that they have in the list that it was taken from.
  OperationList operations;
  std::vector<int> results;
};

/// A compiled Derivation and its results, which are computed only when the parameters have changed. The plans for all
/// sizes of a program share it.
class DerivedWeights {
 public:
  static absl::StatusOr<std::shared_ptr<DerivedWeights>> create(Derivation derivation, const Device& device);

  /// Whether `other` has the same results, in the same order.
  bool computes(const Derivation& other) const;

  /// The caller binds the parameters.
  Runner& runner() const { return *runner_; }

  /// Brings the weights up to `version` of the parameters.
  absl::Status refresh(uint64_t version);
  /// Where that leaves one of them.
  Address address_of(size_t result) const { return runner_->address_of(results_[result]); }

 private:
  std::unique_ptr<Runner> runner_;
  std::vector<int> results_;
  std::optional<uint64_t> version_;
};

}  // namespace lazuli
