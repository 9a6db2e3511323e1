// The rules for the files that commands write. No output may be an input. A graph or a model is never replaced by
// another kind of file. Whatever else is in the way is kept under another name, unless it is easy to make again.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lazuli/io/file_kind.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/lazuli.h"

namespace lazuli::executor {

struct Output {
  const char* flag;
  /// Empty if the flag is not given.
  std::filesystem::path path;
  OutputFormat format = OutputFormat::kSafetensors;
  /// What the file will be.
  FileKind kind = FileKind::kOther;
  /// Whether --overwrite has been given.
  bool overwrite = false;
};

/// Refuses to write the file of `flag` over one of `needed`, by whatever path that is reached.
absl::Status check_is_not_among(const char* flag, const std::filesystem::path& written,
                                const std::vector<std::string>& needed);

/// Finds out before a command's work whether its output breaks a rule or cannot be written.
absl::Status check_output(const Output& output, const std::vector<std::string>& inputs);

/// Keeps the file that is in the way, calls `write`, and tells the user where the old file is.
absl::Status write_output(const Output& output, absl::FunctionRef<absl::Status()> write);
/// The same for arrays. Those of an earlier run of the command are not kept.
absl::Status write_arrays(Output output, const Arrays& arrays);

void report_kept(const std::filesystem::path& place, const std::filesystem::path& kept_as);

}  // namespace lazuli::executor
