#pragma once

#include <fstream>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// A JSON object a line, flushed as it is written.
class TrainingLog {
 public:
  /// Checks that the file can be written, and changes nothing in it yet.
  static absl::StatusOr<TrainingLog> open(const std::string& path, int64_t every, bool overwrite);

  /// The first call clears the way. A resumed run drops the lines after its checkpoint, whose steps it makes again. A
  /// new run starts a new file, and keeps the old one under another name unless told to overwrite it.
  absl::Status record(const Progress& progress);

 private:
  TrainingLog(std::string path, int64_t every, bool overwrite)
      : path_(std::move(path)), every_(every), overwrite_(overwrite), file_(path_, std::ios::app) {}

  absl::Status begin_at(int64_t step);
  absl::Status drop_lines_from(int64_t step) const;
  absl::Status file_status() const;

  std::string path_;
  int64_t every_;
  bool overwrite_;
  std::ofstream file_;
  bool has_begun_ = false;
  /// At the line before, and the sum of the losses since.
  Progress last_;
  double loss_sum_ = 0;
};

}  // namespace lazuli::executor
