#include "lazuli/executor/train_outputs.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace lazuli::executor {
namespace {

std::filesystem::path with_suffix(std::filesystem::path path, const std::string& suffix) {
  return path.replace_filename(path.stem().string() + '-' + suffix + path.extension().string());
}

}  // namespace

absl::Status check_overwrites(const CommonFlags& common, const TrainFlags& flags) {
  const FitOptions& fit = flags.fit;
  std::vector<std::string> needed = flags.data;
  needed.insert(needed.end(), flags.valid.begin(), flags.valid.end());
  LZ_RETURN_IF_ERROR(check_overwrite("--out", fit.checkpoint, needed));
  needed.insert(needed.end(), {common.graph, flags.init});
  LZ_RETURN_IF_ERROR(check_overwrite("--best", fit.best, needed));
  needed.push_back(fit.best);
  for (const std::string& file : needed) {
    const std::string stem = std::filesystem::path(file).stem();
    const std::string step = stem.substr(stem.rfind('-') + 1);
    if (fit.keep > 0 && std::ranges::all_of(step, absl::ascii_isdigit))
      LZ_RETURN_IF_ERROR(check_overwrite("--keep", with_suffix(fit.checkpoint, step), {file}));
  }
  needed.push_back(fit.checkpoint);
  return check_overwrite("--log", flags.log, needed);
}

OldCheckpoint::OldCheckpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  path_ = std::filesystem::canonical(path, ignored);
}

void OldCheckpoint::keep() {
  if (path_.empty()) return;
  const std::filesystem::path second = with_suffix(path_, "replaced");
  std::error_code failure;
  std::filesystem::remove(second, failure);
  std::filesystem::create_hard_link(std::exchange(path_, {}), second, failure);
  if (!failure) absl::FPrintF(stderr, "\nThis run did not resume. The old checkpoint stays as %s\n", second.string());
}

}  // namespace lazuli::executor
