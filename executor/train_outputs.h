// Keeping what `lazuli train` writes from costing a file that the user needs.
#pragma once

#include <filesystem>

#include "lazuli/executor/commands.h"

namespace lazuli::executor {

absl::Status check_overwrites(const CommonFlags& common, const TrainFlags& flags);

/// What lay at --out before a run that does not resume it. Someone who forgets --resume, notices, and presses Ctrl-C
/// would otherwise trade days of work for a few steps.
class OldCheckpoint {
 public:
  /// It need not exist.
  explicit OldCheckpoint(const std::filesystem::path& path);

  /// Gives it a second name, once, and says so.
  void keep();

 private:
  std::filesystem::path path_;
};

}  // namespace lazuli::executor
