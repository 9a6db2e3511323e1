// Keeping a file that is about to be replaced.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

namespace lazuli {

/// The old contents of a path, kept under another name.
class KeptFile {
 public:
  /// Keeps nothing.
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
