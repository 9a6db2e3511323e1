#include "lazuli/io/files/input_file.h"

#include "lazuli/base/status.h"

namespace lazuli {

absl::Status status_of_call(const char* action, std::error_code failure) {
  if (!failure) return absl::OkStatus();
  const absl::StatusCode code = absl::ErrnoToStatusCode(failure.default_error_condition().value());
  return error(code, "cannot %s: %s", action, failure.message());
}

absl::Status check_is_not_placeholder(std::string_view bytes) {
  if (bytes.empty()) return invalid("the file is empty");
  if (!bytes.starts_with("version https://git-lfs")) return absl::OkStatus();
  return invalid("the file is a Git LFS pointer; `git lfs pull` fetches what it stands for");
}

absl::StatusOr<InputFile> InputFile::open(const std::filesystem::path& path) {
  InputFile input;
  platform::FileInfo info;
  LZ_RETURN_IF_ERROR(status_of_call("read", input.file_.open(path, platform::File::Mode::kReadWithoutWaiting)));
  LZ_RETURN_IF_ERROR(status_of_call("read", input.file_.get_info(info)));
  if (!info.is_regular) return invalid("cannot read: it is read in any order, so it has to be a regular file");

  input.size_ = info.size;
  return input;
}

absl::Status InputFile::read_at(int64_t offset, std::span<char> bytes) const {
  int64_t count = 0;
  LZ_RETURN_IF_ERROR(status_of_call("read", file_.read_at(offset, bytes, count)));
  if (count < std::ssize(bytes)) return invalid("offset %d: it has been cut off since it was opened", offset + count);
  return absl::OkStatus();
}

}  // namespace lazuli
