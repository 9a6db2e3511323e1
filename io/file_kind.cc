#include "lazuli/io/file_kind.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kExaminedBytes = 1 << 18;

/// The first bytes of a file, or none if it cannot be read.
std::string start_of(const fs::path& path) {
  if (!has_contents(path)) return "";
  const absl::StatusOr<LargeFile> file = LargeFile::open(path);
  return file.ok() ? file->read(0, std::min(file->size(), kExaminedBytes)).value_or("") : "";
}

FileKind kind_of_safetensors(const fs::path& path) {
  const absl::StatusOr<SafetensorsReader> file = SafetensorsReader::open(path);
  if (!file.ok()) return FileKind::kOther;
  if (file->header().metadata.contains(kDocumentKey)) return FileKind::kGraphWithWeights;
  return checksum_in(file->header()).empty() ? FileKind::kOther : FileKind::kArrays;
}

}  // namespace

FileKind kind_of_file(const fs::path& path) {
  if (!has_contents(path)) return FileKind::kNothing;
  const std::string start = start_of(path);
  if (looks_like_safetensors(start)) return kind_of_safetensors(path);
  // One byte is too little to tell a model from an engine's file, so its name has to agree.
  if (looks_like_onnx(start) && absl::EqualsIgnoreCase(path.extension().string(), ".onnx")) return FileKind::kOnnxModel;
  if (start.starts_with(R"({"traceEvents")")) return FileKind::kTrace;
  if (start.starts_with(R"({"step":)")) return FileKind::kLog;
  if (start.starts_with("<svg")) return FileKind::kSvg;
  return absl::StrContains(start, R"("lazuli")") ? FileKind::kGraphDocument : FileKind::kOther;
}

bool holds_earlier_arrays(const fs::path& path, const Arrays& arrays) {
  if (kind_of_file(path) != FileKind::kArrays) return false;
  const absl::StatusOr<SafetensorsReader> file = SafetensorsReader::open(path);
  const auto is_there = [&](const auto& named) { return file->header().entries.contains(named.first); };
  return file.ok() && std::ranges::any_of(arrays, is_there);
}

std::vector<std::string> files_behind(const fs::path& path) {
  const std::string start = start_of(path);
  if (looks_like_safetensors(start) || !looks_like_onnx(start)) return {};
  return external_files_of(path).value_or(std::vector<std::string>());  // Loading the model reports what is wrong.
}

}  // namespace lazuli
