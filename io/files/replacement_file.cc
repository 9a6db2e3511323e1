#include "lazuli/io/files/replacement_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".lazuli-";
constexpr std::string_view kTemporarySuffix = ".tmp";
/// A file without a name gets one through its entry in this folder.
constexpr const char* kOwnDescriptors = "/proc/self/fd";

fs::path new_temporary_path(const fs::path& folder) {
  return folder / formatted("%s%08x%s", kTemporaryPrefix, std::random_device()(), kTemporarySuffix);
}

bool has_temporary_name(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

bool has_been_removed(const Descriptor& file) {
  struct stat info{};
  return fstat(file.number(), &info) == 0 && info.st_nlink == 0;
}

}  // namespace

fs::path behind_links(const fs::path& path) {
  constexpr int kMaxLinks = 40;
  std::error_code ignored;  // Whatever is wrong with the path, opening the file says so.
  fs::path target = fs::absolute(path, ignored);
  for (int links = 0; links < kMaxLinks && fs::is_symlink(target, ignored); ++links) {
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  return target;
}

void remove_abandoned_files(const fs::path& folder) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != end(entry); entry.increment(failure)) {
    if (!has_temporary_name(entry->path())) continue;
    const Descriptor file(entry->path(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file.is_open() && flock(file.number(), LOCK_EX | LOCK_NB) == 0) unlink(entry->path().c_str());
  }
}

absl::StatusOr<ReplacementFile> ReplacementFile::create(const fs::path& path) {
  ReplacementFile file(path, behind_links(path));
  struct stat old{};
  const bool exists = stat(file.target_.c_str(), &old) == 0;
  if (file.target_.filename().empty() || (exists && !S_ISREG(old.st_mode))) {
    return invalid("%s: cannot write: it is not a regular file", path.string());
  }
  // A name that is too long, for instance, would otherwise show only in commit().
  if (exists ? access(file.target_.c_str(), W_OK) != 0 : errno != ENOENT) return file.failure();
  LZ_RETURN_IF_ERROR(file.open_temporary());
  if (exists) fchmod(file.file_.number(), old.st_mode & 0777);
  return file;
}

absl::Status ReplacementFile::open_temporary() {
  const fs::path folder = target_.parent_path();
  if (access(kOwnDescriptors, X_OK) == 0) file_ = Descriptor(folder, O_WRONLY | O_TMPFILE);
  if (file_.is_open()) {
    flock(file_.number(), LOCK_EX);  // For the moment in commit() when it has a temporary name.
    return absl::OkStatus();
  }

  remove_abandoned_files(folder);
  do {
    temporary_ = new_temporary_path(folder);
    file_ = Descriptor(temporary_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file_.is_open()) return failure();
    flock(file_.number(), LOCK_EX);
  } while (has_been_removed(file_));  // Until it was locked, another process could take it for abandoned.
  return absl::OkStatus();
}

ReplacementFile::~ReplacementFile() {
  if (file_.is_open() && !temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status ReplacementFile::failure() const {
  const absl::Status status = system_failure("write");
  return within(path_.string(), status);
}

absl::Status ReplacementFile::reserve(int64_t bytes) const {
  do {
    errno = posix_fallocate(file_.number(), 0, bytes);
  } while (errno == EINTR);
  return errno == 0 ? absl::OkStatus() : failure();
}

absl::Status ReplacementFile::write_at(int64_t offset, std::string_view bytes) const {
  return within(path_.native(), file_.write_at(offset, bytes));
}

absl::Status ReplacementFile::commit() {
  const fs::path folder = target_.parent_path();
  if (fsync(file_.number()) != 0) return failure();
  // A link cannot replace a file, so the way leads through a temporary name.
  if (temporary_.empty()) {
    const std::string unnamed = formatted("%s/%d", kOwnDescriptors, file_.number());
    fs::path named = new_temporary_path(folder);
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, named.c_str(), AT_SYMLINK_FOLLOW) != 0) return failure();
    temporary_ = std::move(named);
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) return failure();
  temporary_.clear();
  // The new file is in place by now, so a file system that cannot sync a folder is no reason to fail.
  fsync(Descriptor(folder, O_RDONLY | O_DIRECTORY).number());
  return absl::OkStatus();
}

}  // namespace lazuli
