#include "lazuli/io/files/output_path.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "lazuli/base/status.h"
#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/replacement_file.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

/// Those that stand for one format. Others, such as .bin, .txt and .ckpt, promise nothing.
constexpr auto kKnownExtensions = std::to_array<std::string_view>(
    {".binpack", ".bmp",  ".csv",  ".gguf",        ".gif",   ".gz",      ".h5",      ".hdf5", ".html",
     ".jpeg",    ".jpg",  ".json", ".jsonl",       ".keras", ".mlmodel", ".msgpack", ".nnue", ".npy",
     ".npz",     ".onnx", ".ort",  ".parquet",     ".pb",    ".pdf",     ".pickle",  ".pkl",  ".png",
     ".pt",      ".pte",  ".pth",  ".safetensors", ".svg",   ".tar",     ".tflite",  ".tsv",  ".webp",
     ".xlsx",    ".xml",  ".xz",   ".yaml",        ".zip",   ".zst"});

struct FormatTraits {
  const char* name;
  std::array<std::string_view, 2> extensions;
};

/// By OutputFormat.
constexpr std::array<FormatTraits, 6> kOutputFormats = {{{"safetensors", {".safetensors"}},
                                                         {"ONNX", {".onnx", ".pb"}},
                                                         {"JSON", {".json"}},
                                                         {"lines of JSON", {".jsonl", ".json"}},
                                                         {"SVG", {".svg"}},
                                                         {"an engine's raw integers", {".nnue"}}}};

constexpr int64_t kComparedBytes = 1 << 18;

bool has_contents(const fs::path& path) {
  std::error_code failure;
  return fs::is_regular_file(path, failure) && fs::file_size(path, failure) > 0;
}

bool have_same_contents(const fs::path& first, const fs::path& second) {
  const absl::StatusOr<LargeFile> a = LargeFile::open(first);
  const absl::StatusOr<LargeFile> b = LargeFile::open(second);
  if (!a.ok() || !b.ok() || a->size() != b->size()) return false;
  for (int64_t begin = 0; begin < a->size(); begin += kComparedBytes) {
    const int64_t end = std::min(begin + kComparedBytes, a->size());
    const absl::StatusOr<std::string> bytes = a->read(begin, end);
    if (!bytes.ok() || bytes != b->read(begin, end)) return false;
  }
  return true;
}

/// Empty if it cannot be read.
std::string start_of(const fs::path& path) {
  if (!has_contents(path)) return "";
  const absl::StatusOr<LargeFile> file = LargeFile::open(path);
  return file.ok() ? file->read(0, std::min(file->size(), kComparedBytes)).value_or("") : "";
}

FileKind kind_of_safetensors(const fs::path& path) {
  const absl::StatusOr<SafetensorsReader> file = SafetensorsReader::open(path);
  if (!file.ok()) return FileKind::kOther;
  if (file->header().metadata.contains(kDocumentKey)) return FileKind::kGraphWithWeights;
  return checksum_in(file->header()).empty() ? FileKind::kOther : FileKind::kArrays;
}

}  // namespace

absl::Status check_extension(const fs::path& path, OutputFormat format) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  const FormatTraits& own = kOutputFormats[static_cast<size_t>(format)];
  if (std::ranges::count(kKnownExtensions, extension) == 0 || std::ranges::count(own.extensions, extension) > 0)
    return absl::OkStatus();
  const bool wants_onnx = extension == ".onnx" && format == OutputFormat::kSafetensors;
  return invalid("%s: this is written as %s, not as %s%s", path.string(), own.name, extension,
                 wants_onnx ? ". `lazuli convert --original` puts the weights of such a file into an ONNX model" : "");
}

absl::Status check_output_path(const fs::path& path, OutputFormat format) {
  LZ_RETURN_IF_ERROR(check_extension(path, format));
  remove_abandoned_files(behind_links(path).parent_path());
  return ReplacementFile::create(path).status();
}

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

fs::path canonical_path(const fs::path& path) {
  const fs::path target = behind_links(path);
  std::error_code failure;
  const fs::path canonical = fs::weakly_canonical(target, failure);
  return failure ? target.lexically_normal() : canonical;
}

fs::path with_suffix(fs::path path, std::string_view suffix) {
  return path.replace_filename(formatted("%s-%s%s", path.stem().string(), suffix, path.extension().string()));
}

absl::StatusOr<KeptFile> KeptFile::link(const fs::path& path, std::string_view suffix) {
  KeptFile kept;
  kept.original_ = path;
  if (!has_contents(path)) return kept;
  std::error_code failure;
  const fs::path source = fs::is_symlink(path, failure) ? behind_links(path) : path;
  for (int number = 1;; ++number) {
    kept.path_ = with_suffix(source, number == 1 ? std::string(suffix) : formatted("%s-%d", suffix, number));
    const fs::file_status status = fs::symlink_status(kept.path_, failure);
    if (!fs::exists(status)) break;
    if (fs::is_regular_file(status) && have_same_contents(source, kept.path_)) return kept;
  }

  kept.is_new_ = true;
  fs::create_hard_link(source, kept.path_, failure);
  if (failure && failure != std::errc::file_exists) fs::rename(source, kept.path_, failure);
  if (!failure) return kept;
  return error(absl::StatusCode::kUnavailable, "%s: cannot keep its contents as %s: %s", path.string(),
               kept.path_.string(), failure.message());
}

absl::StatusOr<KeptFile> KeptFile::move(const fs::path& path) {
  LZ_ASSIGN_OR_RETURN(KeptFile kept, link(path));
  std::error_code failure;
  if (!kept.path_.empty()) fs::remove(behind_links(path), failure);
  if (!failure) return kept;
  return error(absl::StatusCode::kUnavailable, "%s: cannot remove it: %s", path.string(), failure.message());
}

void KeptFile::drop_if_redundant() {
  std::error_code ignored;
  if (path_.empty() || !have_same_contents(original_, path_)) return;
  if (is_new_) fs::remove(path_, ignored);
  path_.clear();
}

}  // namespace lazuli
