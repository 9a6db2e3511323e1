#include "lazuli/executor/training_log.h"

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "lazuli/executor/outputs.h"

namespace lazuli::executor {

absl::StatusOr<TrainingLog> TrainingLog::open(const std::string& path, int64_t every, bool overwrite) {
  TrainingLog log(path, every, overwrite);
  LZ_RETURN_IF_ERROR(log.file_status());
  return log;
}

absl::Status TrainingLog::record(const Progress& progress) {
  if (!std::exchange(has_begun_, true)) {
    LZ_RETURN_IF_ERROR(begin_at(progress.step));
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

absl::Status TrainingLog::begin_at(int64_t step) {
  if (is_stream(path_)) return absl::OkStatus();
  const FileKind found = kind_of_file(path_);
  if (found == FileKind::kNothing) return absl::OkStatus();
  if (overwrite_ || (step > 1 && found == FileKind::kLog)) return drop_lines_from(step);
  LZ_ASSIGN_OR_RETURN(const KeptFile kept, KeptFile::move(path_));
  report_kept(path_, kept.path());
  file_ = std::ofstream(path_, std::ios::app);
  return file_status();
}

absl::Status TrainingLog::drop_lines_from(int64_t step) const {
  std::error_code failure;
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
