#include "lazuli/io/files/kept_file.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/files/replacement_file.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kComparedBytes = 1 << 18;

bool have_same_contents(const fs::path& first, const fs::path& second) {
  const absl::StatusOr<LargeFile> a = LargeFile::open(first);
  const absl::StatusOr<LargeFile> b = LargeFile::open(second);
  if (!a.ok() || !b.ok() || a->size() != b->size()) return false;
  for (int64_t begin = 0; begin < a->size(); begin += kComparedBytes) {
    const int64_t end = std::min(begin + kComparedBytes, a->size());
    const absl::StatusOr<std::string> bytes = a->read(begin, end);
    if (!bytes.ok() || bytes != b->read(begin, end)) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<KeptFile> KeptFile::link(const fs::path& path, std::string_view suffix) {
  KeptFile kept;
  kept.original_ = path;
  if (!has_contents(path)) return kept;
  std::error_code failure;
  const fs::path source = fs::is_symlink(path, failure) ? behind_links(path) : path;

  // Find a free name, or one that has these contents already.
  for (int number = 1;; ++number) {
    kept.path_ = with_suffix(source, number == 1 ? std::string(suffix) : formatted("%s-%d", suffix, number));
    const fs::file_status status = fs::symlink_status(kept.path_, failure);
    if (!fs::exists(status)) break;
    if (fs::is_regular_file(status) && have_same_contents(source, kept.path_)) return kept;
  }

  kept.is_new_ = true;

  // On a file system without hard links the file has to be moved.
  fs::create_hard_link(source, kept.path_, failure);
  if (failure && failure != std::errc::file_exists) fs::rename(source, kept.path_, failure);
  if (!failure) return kept;
  return error(absl::StatusCode::kUnavailable, "%s: cannot keep its contents as %s: %s", path.string(),
               kept.path_.string(), failure.message());
}

absl::StatusOr<KeptFile> KeptFile::move(const fs::path& path) {
  LZ_ASSIGN_OR_RETURN(KeptFile kept, link(path));
  std::error_code failure;
  if (!kept.path_.empty()) fs::remove(behind_links(path), failure);
  if (!failure) return kept;
  return error(absl::StatusCode::kUnavailable, "%s: cannot remove it: %s", path.string(), failure.message());
}

void KeptFile::drop_if_redundant() {
  std::error_code ignored;
  if (path_.empty() || !have_same_contents(original_, path_)) return;
  if (is_new_) fs::remove(path_, ignored);
  path_.clear();
}

}  // namespace lazuli
