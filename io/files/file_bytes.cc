#include "lazuli/io/files/file_bytes.h"

#include "lazuli/base/status.h"
#include "lazuli/io/files/files.h"

namespace lazuli {
namespace {

/// Every pointer that shares the ownership of a mapped file can be asked for this deleter, and so leads to the file.
struct MappedFileDeleter {
  const FileBytes* file;

  void operator()(const FileBytes* owned) const { delete owned; }
};

}  // namespace

absl::StatusOr<std::shared_ptr<const FileBytes>> FileBytes::open(const std::filesystem::path& path, Access access) {
  std::unique_ptr<FileBytes> file(new FileBytes);
  file->access_ = access;
  if (file->map_if_large(path)) {
    const MappedFileDeleter deleter = {file.get()};
    return std::shared_ptr<const FileBytes>(file.release(), deleter);
  }

  LZ_ASSIGN_OR_RETURN(file->contents_, read_file(path));
  return std::shared_ptr<const FileBytes>(std::move(file));
}

bool FileBytes::map_if_large(const std::filesystem::path& path) {
  // This looks before it opens, since opening a pipe and closing it again would end its writer.
  if (platform::get_info(path, info_) || !info_.is_regular || info_.size < kMinMappedBytes) return false;

  std::error_code ignored;
  path_ = std::filesystem::absolute(path, ignored);
  platform::File file;
  return !file.open(path, platform::File::Mode::kReadWithoutWaiting) && !file.get_info(info_) &&
         !mapping_.map(file, info_.size, access_);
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
