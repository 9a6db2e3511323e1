#include "lazuli/io/files/spool.h"

#include "lazuli/base/status.h"
#include "lazuli/io/files/input_file.h"

namespace lazuli {

absl::Status Spool::open() {
  std::error_code failure;
  folder_ = std::filesystem::temp_directory_path(failure);
  LZ_RETURN_IF_ERROR(status_of_call("unpack it into $TMPDIR", failure));

  std::string path = folder_ / "lazuli-XXXXXX";
  LZ_RETURN_IF_ERROR(status_of_write(file_.create_unique(path)));
  std::filesystem::remove(path, failure);
  return status_of_write(failure);
}

absl::Status Spool::append(std::string_view bytes) {
  LZ_RETURN_IF_ERROR(status_of_write(file_.write_at(size_, bytes)));
  size_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Spool::read(int64_t offset, int64_t size) const {
  std::string bytes(size, '\0');
  int64_t count = 0;
  LZ_RETURN_IF_ERROR(status_of_call("read its unpacked copy", file_.read_at(offset, bytes, count)));
  if (count < size) return absl::DataLossError("its unpacked copy has been cut off");
  return bytes;
}

absl::StatusOr<platform::Mapping> Spool::map(platform::Mapping::Access access) const {
  platform::Mapping mapping;
  LZ_RETURN_IF_ERROR(status_of_call("map its unpacked copy", mapping.map(file_, size_, access)));
  return mapping;
}

absl::Status Spool::status_of_write(std::error_code failure) const {
  if (!failure) return absl::OkStatus();
  return status_of_call(formatted("unpack it into %s, which $TMPDIR can replace", folder_.string()).c_str(), failure);
}

}  // namespace lazuli
