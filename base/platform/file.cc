#include "lazuli/base/platform/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lazuli/base/status.h"

namespace lazuli {

absl::Status system_failure(const char* action) {
  const int number = errno;
  return error(absl::ErrnoToStatusCode(number), "cannot %s: %s", action, std::generic_category().message(number));
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

absl::Status Descriptor::read_at(int64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_failure("read");
    if (count == 0) return invalid("offset %d: it has been cut off since it was opened", offset);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status Descriptor::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_failure("write");
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

}  // namespace lazuli
