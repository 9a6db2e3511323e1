#include "lazuli/io/files/output_path.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "lazuli/base/status.h"
#include "lazuli/io/files/replacement_file.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

/// The extensions that stand for one particular format. Others, such as .bin, .txt and .ckpt, promise nothing.
constexpr auto kKnownExtensions = std::to_array<std::string_view>(
    {".binpack", ".bmp",  ".csv",   ".gguf",        ".gif",   ".gz",      ".h5",      ".hdf5", ".html",
     ".jpeg",    ".jpg",  ".json",  ".jsonl",       ".keras", ".mlmodel", ".msgpack", ".nnue", ".npy",
     ".npz",     ".onnx", ".ort",   ".parquet",     ".pb",    ".pdf",     ".pickle",  ".pkl",  ".png",
     ".pt",      ".pte",  ".pth",   ".safetensors", ".svg",   ".tar",     ".tflite",  ".tsv",  ".webp",
     ".xlsx",    ".epd",  ".plain", ".toml",        ".xml",   ".xz",      ".yaml",    ".zip",  ".zst"});

struct FormatTraits {
  const char* name;
  std::array<std::string_view, 2> extensions;
};

/// By OutputFormat.
constexpr std::array<FormatTraits, 9> kOutputFormats = {{{"safetensors", {".safetensors"}},
                                                         {"ONNX", {".onnx", ".pb"}},
                                                         {"JSON", {".json"}},
                                                         {"lines of JSON", {".jsonl", ".json"}},
                                                         {"SVG", {".svg"}},
                                                         {"an engine's raw integers", {".nnue"}},
                                                         {"bulletformat", {}},
                                                         {"a table", {".csv", ".tsv"}},
                                                         {"C, or the weights for it", {}}}};

}  // namespace

bool has_extension_of(const fs::path& path, OutputFormat format) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return !extension.empty() &&
         std::ranges::count(kOutputFormats[static_cast<size_t>(format)].extensions, extension) > 0;
}

absl::Status check_extension(const fs::path& path, OutputFormat format) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  const FormatTraits& own = kOutputFormats[static_cast<size_t>(format)];
  if (std::ranges::count(kKnownExtensions, extension) == 0 || has_extension_of(path, format)) return absl::OkStatus();
  const bool wants_onnx = extension == ".onnx" && format == OutputFormat::kSafetensors;
  return invalid("%s: this is written as %s, not as %s%s", path.string(), own.name, extension,
                 wants_onnx ? ". `lazuli convert --original` puts the weights of such a file into an ONNX model" : "");
}

absl::Status check_output_path(const fs::path& path, OutputFormat format) {
  LZ_RETURN_IF_ERROR(check_extension(path, format));
  remove_abandoned_files(behind_links(path).parent_path());
  return ReplacementFile::create(path).status();
}

bool has_contents(const fs::path& path) {
  std::error_code failure;
  return fs::is_regular_file(path, failure) && fs::file_size(path, failure) > 0;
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

}  // namespace lazuli
