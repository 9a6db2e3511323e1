#include "lazuli/backends/gpu/runtime/cache_folder.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "lazuli/base/platform/file.h"

namespace lazuli::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxCacheBytes = uintmax_t{256} << 20;
/// With no more than this many, listing the folder takes only milliseconds.
constexpr size_t kMaxCacheEntries = 4096;
/// A temporary file that is older than this counts as abandoned, even on a file system without locks.
constexpr std::chrono::hours kLongestWrite{1};

constexpr size_t kDigestLength = 32;
/// A temporary file has its entry's name and this suffix, which File::create_unique fills in.
constexpr std::string_view kTemporarySuffix = ".XXXXXX";

enum class CacheFile : uint8_t { kForeign, kEntry, kTemporary };

CacheFile classify_file(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kDigestLength) return CacheFile::kForeign;
  name.remove_prefix(kDigestLength);
  for (const std::string_view extension : {".cuda", ".opencl"}) {
    if (!name.starts_with(extension)) continue;
    const std::string_view suffix = name.substr(extension.size());
    if (suffix.empty()) return CacheFile::kEntry;
    if (suffix.size() == kTemporarySuffix.size() && suffix[0] == '.') return CacheFile::kTemporary;
  }
  return CacheFile::kForeign;
}

/// A writer holds a lock on its temporary file, and the system lifts that however the writer ends.
bool is_abandoned(const fs::path& temporary, fs::file_time_type written) {
  if (fs::file_time_type::clock::now() - written > kLongestWrite) return true;
  platform::File file;
  return !file.open(temporary, platform::File::Mode::kLock) && file.try_lock();
}

struct CacheEntry {
  fs::path path;
  fs::file_time_type last_used;
  uintmax_t bytes = 0;
};

}  // namespace

void add_to_cache(const fs::path& entry, const std::string& contents) {
  std::error_code ignored;
  fs::create_directories(entry.parent_path(), ignored);
  std::string temporary = entry.string().append(kTemporarySuffix);
  platform::File file;
  if (file.create_unique(temporary)) return;
  // If another process trims the folder before the lock is taken, it removes the file, and the rename fails harmlessly.
  file.lock();
  if (!file.write_at(0, contents)) fs::rename(temporary, entry, ignored);
  fs::remove(temporary, ignored);
  trim_cache(entry.parent_path());
}

// Times of access are not kept on most file systems, so that of modification stands for the last use.
void mark_as_used(const fs::path& entry) { platform::touch(entry); }

void trim_cache(const fs::path& folder) {
  std::vector<CacheEntry> entries;
  std::error_code ignored;
  for (fs::directory_iterator file(folder, ignored); file != fs::directory_iterator(); file.increment(ignored)) {
    const CacheFile kind = classify_file(file->path().filename().string());
    if (kind == CacheFile::kForeign) continue;
    std::error_code is_gone;
    const CacheEntry found = {file->path(), file->last_write_time(ignored), file->file_size(is_gone)};
    if (is_gone) continue;
    if (kind == CacheFile::kEntry) {
      entries.push_back(found);
    } else if (is_abandoned(found.path, found.last_used)) {
      fs::remove(found.path, ignored);
    }
  }

  std::ranges::sort(entries, std::ranges::greater(), &CacheEntry::last_used);
  uintmax_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    bytes += entries[i].bytes;
    if (bytes > kMaxCacheBytes || i >= kMaxCacheEntries) fs::remove(entries[i].path, ignored);
  }
}

}  // namespace lazuli::gpu
