#include "lazuli/io/files/files.h"

#include <array>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/io/files/input_file.h"
#include "lazuli/io/files/replacement_file.h"
#include "lazuli/io/files/spool.h"

namespace lazuli {
namespace {

absl::StatusOr<std::string> read_to_end(const std::filesystem::path& path) {
  platform::File file;
  platform::FileInfo info;
  LZ_RETURN_IF_ERROR(status_of_call("read", file.open(path, platform::File::Mode::kRead)));
  LZ_RETURN_IF_ERROR(status_of_call("read", file.get_info(info)));
  if (!info.is_regular && !info.is_pipe) return invalid("cannot read: it is not a file");

  // Try the allocation first. That gives an error for a file that is too large, where std::string would throw.
  LZ_RETURN_IF_ERROR(allocate_host_memory(info.size).status());
  std::string contents;
  contents.reserve(info.size);

  std::array<char, 1 << 16> block;
  int64_t count = 0;
  do {
    LZ_RETURN_IF_ERROR(status_of_call("read", file.read(block, count)));
    contents.append(block.data(), count);
  } while (count > 0);
  return contents;
}

}  // namespace

absl::StatusOr<std::string> read_file(const std::filesystem::path& path) {
  return within(path.string(), read_to_end(path));
}

absl::StatusOr<std::shared_ptr<const FileBytes>> open_file_bytes(const std::filesystem::path& path,
                                                                 FileBytes::Access access) {
  if (std::shared_ptr<const FileBytes> mapped = FileBytes::map_if_large(path, access)) return mapped;
  LZ_ASSIGN_OR_RETURN(std::string contents, read_file(path));
  return std::make_shared<const FileBytes>(std::move(contents));
}

absl::Status write_file(const std::filesystem::path& path, std::string_view bytes) {
  LZ_ASSIGN_OR_RETURN(ReplacementFile file, ReplacementFile::create(path));
  LZ_RETURN_IF_ERROR(file.write_at(0, bytes));
  return file.commit();
}

absl::StatusOr<LargeFile> LargeFile::open(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const InputFile file, InputFile::open(path));
  return LargeFile(path, file.size());
}

absl::StatusOr<std::string> LargeFile::read(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > size_)
    return invalid("the bytes from %d up to %d are not among its %d", begin, end, size_);

  if (spool_ != nullptr) return spool_->read(spool_offset_ + begin, end - begin);
  LZ_ASSIGN_OR_RETURN(const InputFile file, InputFile::open(path_));
  std::string bytes(end - begin, '\0');
  LZ_RETURN_IF_ERROR(file.read_at(begin, bytes));
  return bytes;
}

}  // namespace lazuli
