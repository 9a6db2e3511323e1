#pragma once

#include <fstream>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// The file of --log. It has one JSON object on each line, and is flushed after each.
class TrainingLog {
 public:
  /// Checks that the file can be written, and changes nothing in it yet.
  static absl::StatusOr<TrainingLog> open(const std::string& path, int64_t every, bool overwrite);

  /// Adds a line if one is due. The first call also deals with an existing log: a new run starts a new file, and a
  /// resumed one drops the lines after its checkpoint. The old file is kept under another name, unless `overwrite` is
  /// set or the run is sure to repeat the dropped lines.
  absl::Status record(const Progress& progress);

 private:
  TrainingLog(std::string path, int64_t every, bool overwrite)
      : path_(std::move(path)), every_(every), overwrite_(overwrite), file_(path_, std::ios::app) {}

  absl::Status begin_with(const Progress& first);
  absl::Status file_status() const;

  std::string path_;
  int64_t every_;
  bool overwrite_;
  std::ofstream file_;
  bool has_begun_ = false;
  /// The progress at the last line, and the sum of the losses since then.
  Progress last_;
  double loss_sum_ = 0;
};

}  // namespace lazuli::executor
