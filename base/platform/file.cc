#include "lazuli/base/platform/file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <tuple>

namespace lazuli::platform {
namespace {

namespace fs = std::filesystem;

/// A file without a name gets one through its entry in this folder.
constexpr const char* kOwnDescriptors = "/proc/self/fd";

/// The outcome of a call that returns a negative number and sets errno when it fails.
std::error_code error_of(int64_t result) {
  return result < 0 ? std::error_code(errno, std::generic_category()) : std::error_code();
}

template <typename Call>
int64_t retry_if_interrupted(Call call) {
  int64_t result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int flags_of(File::Mode mode) {
  switch (mode) {
    case File::Mode::kRead:
      break;
    case File::Mode::kReadWithoutWaiting:
      return O_RDONLY | O_NONBLOCK;
    case File::Mode::kCreate:
      return O_WRONLY | O_CREAT | O_EXCL;
    case File::Mode::kCreateUnnamed:
      return O_WRONLY | O_TMPFILE;
    case File::Mode::kLock:
      return O_WRONLY | O_NOFOLLOW | O_NONBLOCK;
  }
  return O_RDONLY;
}

FileInfo info_from(const struct stat& found) {
  return {.is_regular = S_ISREG(found.st_mode),
          .is_pipe = S_ISFIFO(found.st_mode),
          .is_removed = found.st_nlink == 0,
          .size = found.st_size,
          .id = {found.st_dev, found.st_ino},
          .modified = {found.st_mtim.tv_sec, found.st_mtim.tv_nsec}};
}

}  // namespace

File::~File() {
  if (is_open()) close(handle_);
}

std::error_code File::adopt(int handle) {
  const std::error_code failure = error_of(handle);
  if (is_open()) close(handle_);
  handle_ = handle;
  return failure;
}

std::error_code File::open(const fs::path& path, Mode mode) {
  // Without /proc, link_as() could never give the file a name.
  if (mode == Mode::kCreateUnnamed && access(kOwnDescriptors, X_OK) != 0) return adopt(kClosed);
  return adopt(::open(path.c_str(), flags_of(mode) | O_CLOEXEC, 0666));
}

std::error_code File::create_unique(std::string& path) { return adopt(mkostemp(path.data(), O_CLOEXEC)); }

std::error_code File::get_info(FileInfo& info) const {
  struct stat found{};
  const std::error_code failure = error_of(fstat(handle_, &found));
  info = failure ? FileInfo() : info_from(found);
  return failure;
}

std::error_code File::read(std::span<char> bytes, int64_t& count) const {
  count = retry_if_interrupted([&] { return ::read(handle_, bytes.data(), bytes.size()); });
  return error_of(count);
}

std::error_code File::read_at(int64_t offset, std::span<char> bytes, int64_t& count) const {
  count = 0;
  while (count < std::ssize(bytes)) {
    const std::span<char> rest = bytes.subspan(count);
    const int64_t got = retry_if_interrupted([&] { return pread(handle_, rest.data(), rest.size(), offset + count); });
    if (got <= 0) return error_of(got);
    count += got;
  }
  return {};
}

std::error_code File::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const int64_t written = retry_if_interrupted([&] { return pwrite(handle_, bytes.data(), bytes.size(), offset); });
    if (written < 0) return error_of(written);
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

std::error_code File::reserve(int64_t bytes) const {
  // Unlike most calls, this one returns its error number.
  int number = EINTR;
  while (number == EINTR) number = posix_fallocate(handle_, 0, bytes);
  return {number, std::generic_category()};
}

std::error_code File::sync() const { return error_of(fsync(handle_)); }

void File::set_permissions(fs::perms permissions) const { fchmod(handle_, static_cast<mode_t>(permissions)); }

std::error_code File::link_as(const fs::path& path) const {
  const fs::path unnamed = fs::path(kOwnDescriptors) / std::to_string(handle_);
  return error_of(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
}

void File::lock() const { flock(handle_, LOCK_EX); }

bool File::try_lock() const { return flock(handle_, LOCK_EX | LOCK_NB) == 0; }

std::error_code get_info(const fs::path& path, FileInfo& info) {
  struct stat found{};
  const std::error_code failure = error_of(stat(path.c_str(), &found));
  info = failure ? FileInfo() : info_from(found);
  return failure;
}

std::error_code check_writable(const fs::path& path) { return error_of(access(path.c_str(), W_OK)); }

void sync_folder(const fs::path& folder) {
  File listing;
  if (listing.open(folder, File::Mode::kReadWithoutWaiting)) return;
  std::ignore = listing.sync();  // Some file systems cannot sync a folder.
}

void touch(const fs::path& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  const fs::path folder = path.lexically_normal().parent_path();
  return folder == "/dev" || folder == "/dev/fd" || folder == kOwnDescriptors || fs::is_other(path, ignored);
}

std::filesystem::path standard_input_path() { return "/dev/stdin"; }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

fs::path user_cache_folder() {
  const auto is_absolute = [](const char* folder) { return folder != nullptr && *folder == '/'; };
  if (const char* const folder = std::getenv("XDG_CACHE_HOME"); is_absolute(folder)) return folder;
  if (const char* const home = std::getenv("HOME"); is_absolute(home)) return fs::path(home) / ".cache";
  return {};
}

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace lazuli::platform
