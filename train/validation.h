#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lazuli/train/data_set.h"
#include "lazuli/train/fit.h"

namespace lazuli {

/// An inference program for the objective and some metrics, on a trainer's parameters, with its data.
class Validation {
 public:
  /// `options` has validation data.
  static absl::StatusOr<Validation> create(const Trainer& trainer, const FitOptions& options);

  /// Fills in the validation loss and the metrics, taking `batch` samples at a time.
  absl::Status measure(int64_t batch, Progress& progress);

 private:
  Validation(Program program, DataSet data) : program_(std::move(program)), data_(std::move(data)) {}

  Program program_;
  DataSet data_;
};

}  // namespace lazuli
