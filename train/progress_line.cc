#include "lazuli/train/progress_line.h"

#include <algorithm>
#include <string>

#include "lazuli/base/format.h"
#include "lazuli/base/platform/file.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

using std::chrono_literals::operator""ms;

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds + 0.5, 1e15));
  if (whole < 3600) return formatted("%d:%02d", whole / 60, whole % 60);
  return formatted("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressLine::ProgressLine(std::FILE* out) : out_(out), is_terminal_(platform::is_terminal(out)) {}

ProgressLine::~ProgressLine() {
  if (is_open_) std::fputc('\n', out_);
}

void ProgressLine::update(const Progress& progress) {
  loss_sum_ += progress.loss;
  ++loss_count_;

  // The next line overwrites this one on a terminal, unless this one is kept.
  const auto now = std::chrono::steady_clock::now();
  const bool is_kept = progress.validation_loss || progress.step == progress.total_steps;
  if (!is_kept && now - last_shown_ < (is_terminal_ ? 100ms : 5000ms)) return;

  std::string line = formatted("step %d/%d  loss %.4g", progress.step, progress.total_steps, loss_sum_ / loss_count_);
  if (progress.stage > 0) line.insert(0, formatted("stage %d  ", progress.stage));
  if (progress.validation_loss) line += formatted("  validation %.4g", *progress.validation_loss);
  for (const auto& [name, value] : progress.metrics) line += formatted("  %s %.4g", printable(name), value);
  line += formatted("  %.0f samples/s  %s left", progress.samples_per_second, clock_text(progress.seconds_left));

  is_open_ = is_terminal_ && !is_kept;
  absl::FPrintF(out_, "%s%s%s", is_terminal_ ? "\r\033[K" : "", line, is_open_ ? "" : "\n");
  std::fflush(out_);

  last_shown_ = now;
  loss_sum_ = 0;
  loss_count_ = 0;
}

}  // namespace lazuli
