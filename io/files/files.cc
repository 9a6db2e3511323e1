#include "lazuli/io/files/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/platform/file.h"
#include "lazuli/base/status.h"
#include "lazuli/io/files/replacement_file.h"

namespace lazuli {

absl::StatusOr<std::string> read_file(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat info{};
  if (!file.is_open() || fstat(file.number(), &info) != 0) return within(path.native(), system_failure("read"));
  if (!S_ISREG(info.st_mode) && !S_ISFIFO(info.st_mode))
    return invalid("%s: cannot read: it is not a file", path.string());
  LZ_RETURN_IF_ERROR(within(path.string(), allocate_host_memory(info.st_size).status()));

  std::string contents;
  contents.reserve(info.st_size);
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file.number(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) return within(path.native(), system_failure("read"));
    contents.append(block.data(), std::max<ssize_t>(count, 0));
  }
  return contents;
}

absl::Status write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces) {
  LZ_ASSIGN_OR_RETURN(ReplacementFile file, ReplacementFile::create(path));
  int64_t offset = 0;
  for (const std::string_view piece : pieces) {
    LZ_RETURN_IF_ERROR(file.write_at(offset, piece));
    offset += std::ssize(piece);
  }
  return file.commit();
}

absl::Status check_is_not_placeholder(std::string_view bytes) {
  if (bytes.empty()) return invalid("the file is empty");
  if (!bytes.starts_with("version https://git-lfs")) return absl::OkStatus();
  return invalid("the file is a Git LFS pointer; `git lfs pull` fetches what it stands for");
}

absl::StatusOr<LargeFile> LargeFile::open(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat info{};
  if (!file.is_open() || fstat(file.number(), &info) != 0) return system_failure("read");
  if (!S_ISREG(info.st_mode)) return invalid("cannot read: it is read in any order, so it has to be a regular file");
  return LargeFile(path, info.st_size);
}

absl::StatusOr<std::string> LargeFile::read(int64_t begin, int64_t end) const {
  const Descriptor file(path_, O_RDONLY);
  if (!file.is_open()) return system_failure("read");
  std::string bytes(end - begin, '\0');
  LZ_RETURN_IF_ERROR(file.read_at(begin, bytes));
  return bytes;
}

}  // namespace lazuli
