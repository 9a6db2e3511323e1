#include "lazuli/io/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "lazuli/device/host_memory.h"
#include "lazuli/device/status.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

/// What errno says about the call that has just failed.
absl::Status failure(const char* action) {
  const int number = errno;
  return error(absl::ErrnoToStatusCode(number), "cannot %s: %s", action, std::generic_category().message(number));
}

absl::Status failure(const fs::path& path, const char* action) {
  const absl::Status status = failure(action);
  return within(path.string(), status);
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

absl::Status write_all(int file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return failure(path, "write");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

/// Makes a temporary file that could replace `path`, and calls use(its descriptor, its path, the path to replace).
template <typename Use>
absl::Status with_replacement(const fs::path& path, Use use) {
  std::error_code ignored;  // Whatever is wrong with the path, opening the file says so.
  fs::path target = fs::absolute(path, ignored);
  for (int links = 0; links < 40 && fs::is_symlink(target, ignored); ++links) {
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (target.filename().empty() || (exists && !S_ISREG(old.st_mode))) {
    return invalid("%s: cannot write: it is not a regular file", path.string());
  }
  if (exists && access(target.c_str(), W_OK) != 0) return failure(path, "write");

  const fs::path temporary = target.parent_path() / formatted(".lazuli-%08x.tmp", std::random_device()());
  const Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (file.number() < 0) return failure(path, "write");
  if (exists) fchmod(file.number(), old.st_mode & 0777);
  absl::Status status = use(file.number(), temporary, target);
  fs::remove(temporary, ignored);
  return status;
}

}  // namespace

absl::StatusOr<std::string> read_file(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat info{};
  if (file.number() < 0 || fstat(file.number(), &info) != 0) return failure(path, "read");
  if (!S_ISREG(info.st_mode) && !S_ISFIFO(info.st_mode))
    return invalid("%s: cannot read: it is not a file", path.string());
  LZ_RETURN_IF_ERROR(within(path.string(), allocate_host_memory(info.st_size).status()));

  std::string contents;
  contents.reserve(info.st_size);
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file.number(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) return failure(path, "read");
    contents.append(block.data(), std::max<ssize_t>(count, 0));
  }
  return contents;
}

absl::Status write_file(const fs::path& path, std::span<const std::string_view> pieces) {
  return with_replacement(path, [&](int file, const fs::path& temporary, const fs::path& target) {
    for (const std::string_view piece : pieces) LZ_RETURN_IF_ERROR(write_all(file, piece, path));
    if (fsync(file) != 0 || rename(temporary.c_str(), target.c_str()) != 0) return failure(path, "write");
    // The new file is in place by now, so a file system that cannot sync a folder is no reason to fail.
    fsync(Descriptor(target.parent_path(), O_RDONLY | O_DIRECTORY).number());
    return absl::OkStatus();
  });
}

absl::Status check_is_not_placeholder(std::string_view bytes) {
  if (bytes.empty()) return invalid("the file is empty");
  if (!bytes.starts_with("version https://git-lfs")) return absl::OkStatus();
  return invalid("the file is a Git LFS pointer; `git lfs pull` fetches what it stands for");
}

absl::Status check_writable(const fs::path& path) {
  return with_replacement(path, [](int, const fs::path&, const fs::path&) { return absl::OkStatus(); });
}

absl::StatusOr<LargeFile> LargeFile::open(const fs::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat info{};
  if (file.number() < 0 || fstat(file.number(), &info) != 0) return failure("read");
  if (!S_ISREG(info.st_mode)) return invalid("cannot read: it is read in any order, so it has to be a regular file");
  return LargeFile(path, info.st_size);
}

absl::StatusOr<std::string> LargeFile::read(int64_t begin, int64_t end) const {
  const Descriptor file(path_, O_RDONLY);
  if (file.number() < 0) return failure("read");
  std::string bytes(end - begin, '\0');
  for (int64_t at = begin; at < end;) {
    const ssize_t count = pread(file.number(), bytes.data() + (at - begin), end - at, at);
    if (count < 0 && errno != EINTR) return failure("read");
    if (count == 0) return invalid("offset %d: it has been cut off since it was opened", at);
    at += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

}  // namespace lazuli
