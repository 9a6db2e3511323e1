// Internal: keeping a file that is about to be written from misleading its reader, or from costing an earlier one.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/tensor/array.h"

namespace lazuli {

enum class OutputFormat : uint8_t { kSafetensors, kOnnx, kJson, kJsonLines, kSvg, kEngineBytes };

/// Refuses a path whose extension promises another format.
absl::Status check_extension(const std::filesystem::path& path, OutputFormat format);
/// Whether a file of `format` could be written to `path` now, which stays as it is. This also removes what killed
/// processes have left in its folder.
absl::Status check_output_path(const std::filesystem::path& path, OutputFormat format);

/// What a path holds, as far as the start of the file tells.
enum class FileKind : uint8_t {
  kNothing,  ///< No regular file, or an empty one.
  kGraphDocument,
  kGraphWithWeights,  ///< A checkpoint is one too.
  kOnnxModel,
  kArrays,  ///< Those that Lazuli has written.
  kLog,
  kTrace,
  kSvg,
  kOther,
};

FileKind kind_of_file(const std::filesystem::path& path);
/// Whether Lazuli has written `path` with some of the names of `arrays`, as an earlier run of the same command would.
bool holds_earlier_arrays(const std::filesystem::path& path, const Arrays& arrays);

/// The other files that reading `path` reads: those with the weights of an ONNX model.
std::vector<std::string> files_behind(const std::filesystem::path& path);

/// One spelling for all paths that lead to the same place, whether or not a file is there.
std::filesystem::path canonical_path(const std::filesystem::path& path);
/// NAME-SUFFIX.EXTENSION, in the same folder.
std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix);

/// The contents that a path has had, under another name.
class KeptFile {
 public:
  /// Nothing.
  KeptFile() = default;

  /// Keeps what is at `path` as the first of NAME-SUFFIX, NAME-SUFFIX-2 and so on that is free or has those contents.
  /// Where the file system has hard links, the file also stays at `path` until a new one is renamed over it.
  static absl::StatusOr<KeptFile> link(const std::filesystem::path& path, std::string_view suffix = "replaced");
  /// The same, but `path` is left free.
  static absl::StatusOr<KeptFile> move(const std::filesystem::path& path);

  /// Removes the kept file if the original path has the same contents again, since nothing has been lost then.
  void drop_if_redundant();

  const std::filesystem::path& original() const { return original_; }
  /// Empty if there was nothing to keep.
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path original_;
  std::filesystem::path path_;
  /// False if an earlier call had kept the same contents.
  bool is_new_ = false;
};

}  // namespace lazuli
