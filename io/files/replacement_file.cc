#include "lazuli/io/files/replacement_file.h"

#include <random>

#include "lazuli/base/status.h"
#include "lazuli/io/files/input_file.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".lazuli-";
constexpr std::string_view kTemporarySuffix = ".tmp";

fs::path new_temporary_path(const fs::path& folder) {
  return folder / formatted("%s%08x%s", kTemporaryPrefix, std::random_device()(), kTemporarySuffix);
}

bool has_temporary_name(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

bool has_been_removed(const platform::File& file) {
  platform::FileInfo info;
  return !file.get_info(info) && info.is_removed;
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

    platform::File file;
    std::error_code ignored;
    const bool is_abandoned = !file.open(entry->path(), platform::File::Mode::kLock) && file.try_lock();
    if (is_abandoned) fs::remove(entry->path(), ignored);
  }
}

absl::StatusOr<ReplacementFile> ReplacementFile::create(const fs::path& path) {
  ReplacementFile file(path, behind_links(path));
  std::error_code lookup;
  const fs::file_status old = fs::status(file.target_, lookup);
  const bool exists = !lookup;
  if (file.target_.filename().empty() || (exists && !fs::is_regular_file(old))) {
    return invalid("%s: cannot write: it is not a regular file", path.string());
  }

  // Find out now what would otherwise show only in commit(), such as a name that is too long.
  if (exists) LZ_RETURN_IF_ERROR(file.status_of_write(platform::check_writable(file.target_)));
  if (lookup != std::errc::no_such_file_or_directory) LZ_RETURN_IF_ERROR(file.status_of_write(lookup));

  LZ_RETURN_IF_ERROR(file.open_temporary());
  if (exists) file.file_.set_permissions(old.permissions() & fs::perms::all);
  return file;
}

absl::Status ReplacementFile::open_temporary() {
  const fs::path folder = target_.parent_path();
  if (!file_.open(folder, platform::File::Mode::kCreateUnnamed)) {
    file_.lock();  // This protects it for the moment in commit() when it has a temporary name.
    return absl::OkStatus();
  }

  remove_abandoned_files(folder);
  do {
    temporary_ = new_temporary_path(folder);
    LZ_RETURN_IF_ERROR(status_of_write(file_.open(temporary_, platform::File::Mode::kCreate)));
    file_.lock();
  } while (has_been_removed(file_));  // Until it was locked, another process could take it for abandoned.
  return absl::OkStatus();
}

ReplacementFile::~ReplacementFile() {
  std::error_code ignored;
  if (file_.is_open() && !temporary_.empty()) fs::remove(temporary_, ignored);
}

absl::Status ReplacementFile::status_of_write(std::error_code failure) const {
  return failure ? within(path_.string(), status_of_call("write", failure)) : absl::OkStatus();
}

absl::Status ReplacementFile::reserve(int64_t bytes) const { return status_of_write(file_.reserve(bytes)); }

absl::Status ReplacementFile::write_at(int64_t offset, std::string_view bytes) const {
  return status_of_write(file_.write_at(offset, bytes));
}

absl::Status ReplacementFile::commit() {
  const fs::path folder = target_.parent_path();
  LZ_RETURN_IF_ERROR(status_of_write(file_.sync()));

  // A link cannot replace a file, so an unnamed file first gets a temporary name.
  if (temporary_.empty()) {
    fs::path named = new_temporary_path(folder);
    LZ_RETURN_IF_ERROR(status_of_write(file_.link_as(named)));
    temporary_ = std::move(named);
  }

  std::error_code failure;
  fs::rename(temporary_, target_, failure);
  LZ_RETURN_IF_ERROR(status_of_write(failure));
  temporary_.clear();

  // The new file is in place by now, so a file system that cannot sync a folder is no reason to fail.
  platform::sync_folder(folder);
  return absl::OkStatus();
}

}  // namespace lazuli
