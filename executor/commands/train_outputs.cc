#include "lazuli/executor/commands/train_outputs.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "lazuli/executor/commands/train_recipe.h"

namespace lazuli::executor {

absl::Status check_train_outputs(const Recipe& recipe, const std::string& recipe_file) {
  const FitOptions& fit = recipe.fit;
  const auto checkpoint = [&](const char* flag, const std::filesystem::path& path) {
    return Output{flag, path, OutputFormat::kSafetensors, FileKind::kGraphWithWeights, fit.overwrite};
  };
  std::vector<std::string> needed = data_files_of(recipe);
  needed.push_back(recipe_file);
  const std::vector<std::string> data = needed;
  needed.insert(needed.end(), {recipe.graph, recipe.init});
  // The checkpoint that is resumed may serve as the graph.
  const bool is_resumed = fit.resume && kind_of_file(fit.checkpoint) == FileKind::kGraphWithWeights;
  LZ_RETURN_IF_ERROR(check_output(checkpoint("--out", fit.checkpoint), is_resumed ? data : needed));
  LZ_RETURN_IF_ERROR(check_output(checkpoint("--best", fit.best), needed));

  needed.insert(needed.end(), {fit.best, recipe.log});

  // A needed file that is called NAME-STEP could be overwritten or removed by --keep.
  for (const std::string& file : needed) {
    const std::string stem = canonical_path(file).stem();
    const std::string step = stem.substr(stem.rfind('-') + 1);
    if (fit.keep > 0 && !step.empty() && std::ranges::all_of(step, absl::ascii_isdigit))
      LZ_RETURN_IF_ERROR(check_is_not_among("--keep", with_suffix(fit.checkpoint, step), {file}));
  }
  needed.back() = fit.checkpoint;  // In place of the log itself.
  return check_output({"--log", recipe.log, OutputFormat::kJsonLines, FileKind::kLog, fit.overwrite}, needed);
}

void warn_of_old_checkpoint(const FitOptions& options) {
  if (options.resume || options.overwrite || kind_of_file(options.checkpoint) == FileKind::kNothing) return;
  absl::FPrintF(stderr, "Without --resume this run starts afresh, and keeps the earlier %s under another name\n",
                options.checkpoint.string());
}

}  // namespace lazuli::executor
