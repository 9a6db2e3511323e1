#include "lazuli/base/platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace lazuli::platform {

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

std::error_code Mapping::map(const File& file, int64_t size, Access access) {
  *this = Mapping();
  if (size == 0) return {};  // The system refuses to map nothing.

  const int protection = access == Access::kReadOnly ? PROT_READ : PROT_READ | PROT_WRITE;
  void* const start = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_NORESERVE, file.handle_, /*offset=*/0);
  if (start == MAP_FAILED) return {errno, std::generic_category()};

  bytes_ = {static_cast<std::byte*>(start), static_cast<size_t>(size)};
  access_ = access;
  return {};
}

void Mapping::release(std::span<const std::byte> range) const {
  if (access_ != Access::kReadOnly || range.empty()) return;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t offset = range.data() - bytes_.data();
  const int64_t begin = (std::max<int64_t>(offset, 0) + page - 1) / page * page;
  const int64_t end = std::min<int64_t>(offset + std::ssize(range), std::ssize(bytes_)) / page * page;
  if (begin < end) madvise(bytes_.data() + begin, end - begin, MADV_DONTNEED);
}

}  // namespace lazuli::platform
