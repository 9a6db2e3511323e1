#include "lazuli/executor/train_outputs.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace lazuli::executor {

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
      LZ_RETURN_IF_ERROR(check_overwrite("--keep", beside_checkpoint(fit.checkpoint, step), {file}));
  }
  needed.push_back(fit.checkpoint);
  return check_overwrite("--log", flags.log, needed);
}

void warn_of_old_checkpoint(const FitOptions& options) {
  std::error_code ignored;
  if (options.resume || !std::filesystem::exists(options.checkpoint, ignored)) return;
  absl::FPrintF(stderr, "Without --resume this run replaces %s. If it saves before its end, the old one stays as %s\n",
                options.checkpoint.string(), beside_checkpoint(options.checkpoint, "replaced").string());
}

}  // namespace lazuli::executor
