#pragma once

#include <chrono>
#include <cstdio>

#include "lazuli/train/fit.h"

namespace lazuli {

/// Shows the step, the mean loss since the line before, samples a second and the time left. On a terminal one line is
/// redrawn; elsewhere a plain line follows every few seconds. A validation loss and the last step always get a line.
class ProgressLine {
 public:
  explicit ProgressLine(std::FILE* out = stderr);
  /// Ends a line that is still open.
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  /// For FitOptions::on_step to call.
  void update(const Progress& progress);

 private:
  std::FILE* out_;
  bool is_terminal_;
  bool is_open_ = false;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
  double loss_sum_ = 0;
  int loss_count_ = 0;
};

}  // namespace lazuli
