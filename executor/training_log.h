#pragma once

#include <fstream>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// A JSON object a line, flushed as it is written.
class TrainingLog {
 public:
  /// Checks that the file can be written, and changes nothing in it yet.
  static absl::StatusOr<TrainingLog> open(const std::string& path, int64_t every);

  /// The first call drops the lines from its step on: all of an earlier run's, or those after a resumed checkpoint.
  absl::Status record(const Progress& progress);

 private:
  TrainingLog(std::string path, int64_t every) : path_(std::move(path)), every_(every), file_(path_, std::ios::app) {}

  absl::Status drop_lines_from(int64_t step) const;
  absl::Status file_status() const;

  std::string path_;
  int64_t every_;
  std::ofstream file_;
  bool has_begun_ = false;
  /// At the line before, and the sum of the losses since.
  Progress last_;
  double loss_sum_ = 0;
};

}  // namespace lazuli::executor
