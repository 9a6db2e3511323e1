#include "lazuli/base/file_bytes.h"

#include "lazuli/base/status.h"

namespace lazuli {

/// Every pointer that shares the ownership of a mapped file can be asked for this deleter, and so leads to the file.
/// The type is not private to this file, so that the library knows it in a pointer that a module has made.
struct MappedFileDeleter {
  const FileBytes* file;

  void operator()(const FileBytes* owned) const { delete owned; }
};

std::shared_ptr<const FileBytes> FileBytes::map_if_large(const std::filesystem::path& path, Access access) {
  // This looks before it opens, since opening a pipe and closing it again would end its writer.
  auto mapped = std::make_unique<FileBytes>("");
  platform::FileInfo& info = mapped->info_;
  if (platform::get_info(path, info) || !info.is_regular || info.size < kMinMappedBytes) return nullptr;

  platform::File file;
  if (file.open(path, platform::File::Mode::kReadWithoutWaiting) || file.get_info(info) ||
      mapped->mapping_.map(file, info.size, access))
    return nullptr;
  std::error_code ignored;
  mapped->path_ = std::filesystem::absolute(path, ignored);
  mapped->access_ = access;
  const MappedFileDeleter deleter = {mapped.get()};
  return {mapped.release(), deleter};
}

const FileBytes* FileBytes::mapped_behind(const std::shared_ptr<const void>& owner) {
  const auto* const deleter = std::get_deleter<MappedFileDeleter>(owner);
  return deleter != nullptr ? deleter->file : nullptr;
}

std::string_view FileBytes::bytes() const {
  const std::span<std::byte> mapped = mapping_.bytes();
  if (mapped.empty()) return contents_;
  return {reinterpret_cast<const char*>(mapped.data()), mapped.size()};
}

absl::Status FileBytes::check_unchanged() const {
  // Asking by the path needs no open file, of which a process may have only so many.
  platform::FileInfo now;
  if (mapping_.bytes().empty() || platform::get_info(path_, now) || now.id != info_.id) return absl::OkStatus();
  if (now.size == info_.size && now.modified == info_.modified) return absl::OkStatus();
  return error(absl::StatusCode::kDataLoss,
               "%s: it has been written to while it was in use. To replace such a file, rename a new one over it",
               path_.string());
}

}  // namespace lazuli
