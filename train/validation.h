#pragma once

#include <string>
#include <utility>

#include "lazuli/train/fit.h"

namespace lazuli {

/// An inference program for the objective and some metrics, on a trainer's parameters, with its data.
class Validation {
 public:
  /// `options` has validation data. The first batch is read now, so that a wrong file is found before the work.
  static absl::StatusOr<Validation> create(const Trainer& trainer, const FitOptions& options);

  /// Text that differs if the losses could not be compared.
  const std::string& identity() const { return identity_; }
  /// Fills in the validation loss and the metrics, unless `should_stop`, which may be empty, breaks it off.
  absl::Status measure(Progress& progress, const std::function<bool()>& should_stop);

 private:
  Validation(Program program, Data data, const BatchOptions& batching, std::string identity)
      : program_(std::move(program)), data_(std::move(data)), batching_(batching), identity_(std::move(identity)) {}

  Program program_;
  Data data_;
  BatchOptions batching_;
  std::string identity_;
};

}  // namespace lazuli
