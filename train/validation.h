#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lazuli/train/fit.h"

namespace lazuli {

/// An inference program for the objective and some metrics, on a trainer's parameters, with its data.
class Validation {
 public:
  /// `options` must have validation data. Its first batch is run now, so that a wrong file or a lack of memory is found
  /// before any training.
  static absl::StatusOr<Validation> create(const Trainer& trainer, const FitOptions& options);

  /// A fingerprint of the data. Two validation losses can be compared only if it is the same.
  const std::string& identity() const { return identity_; }
  /// Fills in the validation loss and the metrics, unless `should_stop`, which may be empty, interrupts it. The call is
  /// collective, but it may leave an error for the caller to pass to Group::agree.
  absl::Status measure(Progress& progress, const std::function<bool()>& should_stop);

 private:
  /// A metric or the objective.
  struct Quantity {
    std::string name;
    /// The program's output whose mean it is.
    std::string values;
    /// If this is not empty, it names the output that counts a batch's labels. Batches are then weighted by that count
    /// instead of by their sizes.
    std::string labels;
  };

  /// Names the tensors in their graph. `labels` need not be valid.
  static Quantity add_quantity(const std::string& name, const TensorRef& values, const TensorRef& labels);

  Validation(Program program, std::vector<Quantity> quantities, Group group, Data data, const BatchOptions& batching,
             std::string identity)
      : program_(std::move(program)),
        quantities_(std::move(quantities)),
        group_(std::move(group)),
        data_(std::move(data)),
        batching_(batching),
        identity_(std::move(identity)) {}

  absl::Status add_share(const Batch& batch, std::span<double> sums);

  Program program_;
  std::vector<Quantity> quantities_;
  Group group_;
  Data data_;
  BatchOptions batching_;
  std::string identity_;
};

}  // namespace lazuli
