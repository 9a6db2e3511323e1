#include "lazuli/base/platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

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
  return {};
}

void release_mapped_pages(std::span<const std::byte> range) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* first = const_cast<std::byte*>(range.data());
  size_t bytes = range.size();
  if (std::align(page, page, first, bytes) != nullptr) madvise(first, bytes / page * page, MADV_DONTNEED);
}

}  // namespace lazuli::platform
