#include "lazuli/executor/commands/training_log.h"

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "lazuli/base/platform/file.h"
#include "lazuli/executor/common/outputs.h"
#include "lazuli/io/files/kept_file.h"

namespace lazuli::executor {
namespace {

struct EarlierLines {
  /// The size of the lines at the start of the file that are about steps before the run's first.
  uintmax_t bytes = 0;
  /// Whether dropping the rest of the file would lose anything. It would not if the rest is only half a line, or if it
  /// starts with the very step that a resumed run has just made again.
  bool would_lose_rest = false;
};

EarlierLines read_earlier_lines(const std::string& path, const Progress& first) {
  std::ifstream file(path);
  uintmax_t bytes = 0;
  for (std::string line; std::getline(file, line) && !file.eof(); bytes += line.size() + 1) {
    auto entry = nlohmann::ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step")) return {bytes, true};
    if (entry["step"] >= 1 && entry["step"] < first.step) continue;
    const bool is_repeated = first.step > 1 && entry["step"] == first.step && entry["loss"] == first.loss;
    return {bytes, !is_repeated};
  }
  return {bytes, bytes == 0};
}

}  // namespace

absl::StatusOr<TrainingLog> TrainingLog::open(const std::string& path, int64_t every, bool overwrite) {
  TrainingLog log(path, every, overwrite);
  LZ_RETURN_IF_ERROR(log.file_status());
  return log;
}

absl::Status TrainingLog::record(const Progress& progress) {
  if (!std::exchange(has_begun_, true)) {
    LZ_RETURN_IF_ERROR(begin_with(progress));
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
  if (progress.stage > 0) line["stage"] = progress.stage;
  if (every_ > 1) line["mean_loss"] = loss_sum_ / static_cast<double>(progress.step - last_.step);
  if (progress.validation_loss) line["validation_loss"] = *progress.validation_loss;
  if (!progress.metrics.empty()) line["metrics"] = progress.metrics;

  last_ = progress;
  loss_sum_ = 0;

  file_ << line.dump() << '\n' << std::flush;
  return file_status();
}

absl::Status TrainingLog::begin_with(const Progress& first) {
  if (platform::is_stream(path_) || kind_of_file(path_) == FileKind::kNothing) return absl::OkStatus();
  const EarlierLines earlier = read_earlier_lines(path_, first);
  std::error_code failure;
  if (!overwrite_ && earlier.would_lose_rest) {
    LZ_ASSIGN_OR_RETURN(const KeptFile kept, KeptFile::move(path_));
    report_kept(path_, kept.path());
    file_ = std::ofstream(path_, std::ios::app);
    if (earlier.bytes > 0)
      std::filesystem::copy_file(kept.path(), path_, std::filesystem::copy_options::overwrite_existing, failure);
  }
  if (!failure) std::filesystem::resize_file(path_, earlier.bytes, failure);
  return failure ? absl::UnavailableError(path_ + ": cannot write: " + failure.message()) : file_status();
}

absl::Status TrainingLog::file_status() const {
  return file_ ? absl::OkStatus()
               : absl::UnavailableError(path_ + ": cannot write: " + std::generic_category().message(errno));
}

}  // namespace lazuli::executor
