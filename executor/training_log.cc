#include "lazuli/executor/training_log.h"

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

namespace lazuli::executor {

absl::StatusOr<TrainingLog> TrainingLog::open(const std::string& path, int64_t every) {
  TrainingLog log(path, every);
  LZ_RETURN_IF_ERROR(log.file_status());
  return log;
}

absl::Status TrainingLog::record(const Progress& progress) {
  if (!std::exchange(has_begun_, true)) {
    LZ_RETURN_IF_ERROR(drop_lines_from(progress.step));
    last_.step = progress.step - 1;
  }
  loss_sum_ += progress.loss;
  if (progress.step % every_ != 0 && progress.step != progress.total_steps && !progress.validation_loss) {
    return absl::OkStatus();
  }
  nlohmann::ordered_json line = {{"step", progress.step},
                                 {"epoch", progress.epoch},
                                 {"loss", progress.loss},
                                 {"rate", progress.rate},
                                 {"samples_per_second", static_cast<double>(progress.samples - last_.samples) /
                                                            (progress.seconds - last_.seconds)}};
  if (every_ > 1) line["mean_loss"] = loss_sum_ / static_cast<double>(progress.step - last_.step);
  last_ = progress;
  loss_sum_ = 0;
  if (progress.validation_loss) line["validation_loss"] = *progress.validation_loss;
  if (!progress.metrics.empty()) line["metrics"] = progress.metrics;
  file_ << line.dump() << '\n' << std::flush;
  return file_status();
}

absl::Status TrainingLog::drop_lines_from(int64_t step) const {
  std::error_code failure;
  if (!std::filesystem::is_regular_file(path_, failure)) return absl::OkStatus();
  std::ifstream old(path_);
  uintmax_t kept = 0;
  for (std::string line; std::getline(old, line) && !old.eof(); kept += line.size() + 1) {
    const auto entry = nlohmann::ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step") || !(entry["step"] >= 1 && entry["step"] < step)) break;
  }
  std::filesystem::resize_file(path_, kept, failure);
  return failure ? absl::UnavailableError(path_ + ": cannot write: " + failure.message()) : absl::OkStatus();
}

absl::Status TrainingLog::file_status() const {
  return file_ ? absl::OkStatus()
               : absl::UnavailableError(path_ + ": cannot write: " + std::generic_category().message(errno));
}

}  // namespace lazuli::executor
