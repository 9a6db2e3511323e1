#include "lazuli/executor/common/outputs.h"

#include "lazuli/io/files/kept_file.h"

namespace lazuli::executor {
namespace {

/// Describes a kind of file for a message, or returns null if that kind holds no network.
const char* network_description(FileKind kind) {
  if (kind == FileKind::kGraphDocument) return "a graph";
  if (kind == FileKind::kGraphWithWeights) return "a network's weights";
  return kind == FileKind::kOnnxModel ? "an ONNX model" : nullptr;
}

}  // namespace

absl::Status check_is_not_among(const char* flag, const std::filesystem::path& written,
                                const std::vector<std::string>& needed) {
  if (written.empty()) return absl::OkStatus();
  std::error_code ignored;
  for (const std::string& other : needed) {
    if (other.empty()) continue;
    if (canonical_path(written) == canonical_path(other) || std::filesystem::equivalent(written, other, ignored))
      return invalid("%s would overwrite %s, which this command needs", flag, other);
  }
  return absl::OkStatus();
}

absl::Status check_output(const Output& output, const std::vector<std::string>& inputs) {
  if (output.path.empty()) return absl::OkStatus();
  LZ_RETURN_IF_ERROR(check_is_not_among(output.flag, output.path, inputs));
  const FileKind found = kind_of_file(output.path);
  if (found == FileKind::kOther) {
    for (const std::string& input : inputs)
      LZ_RETURN_IF_ERROR(check_is_not_among(output.flag, output.path, files_behind(input)));
  }
  if (const char* const network = network_description(found); network && found != output.kind && !output.overwrite) {
    return invalid("%s would overwrite %s, which holds %s. --overwrite allows that", output.flag, output.path.string(),
                   network);
  }
  // A log is appended to, where all else is replaced.
  if (output.kind == FileKind::kLog) return check_extension(output.path, output.format);
  return check_output_path(output.path, output.format);
}

absl::Status write_output(const Output& output, absl::FunctionRef<absl::Status()> write) {
  LZ_ASSIGN_OR_RETURN(KeptFile kept, output.overwrite ? KeptFile() : KeptFile::link(output.path));
  absl::Status written = write();
  kept.drop_if_redundant();
  if (!kept.path().empty()) report_kept(output.path, kept.path());
  return written;
}

absl::Status write_arrays(Output output, const Arrays& arrays) {
  output.overwrite |= holds_earlier_arrays(output.path, arrays);
  return write_output(output, [&] { return save_arrays(output.path, arrays); });
}

void report_kept(const std::filesystem::path& place, const std::filesystem::path& kept_as) {
  absl::FPrintF(stderr, "The earlier %s is kept as %s\n", place.string(), kept_as.string());
}

}  // namespace lazuli::executor
