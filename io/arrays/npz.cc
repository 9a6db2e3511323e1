#include "lazuli/io/arrays/npz.h"

#include <zip.h>
#include <zlib.h>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/io/arrays/npy.h"

namespace lazuli {
namespace {

using OpenEntry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

absl::Status damaged_archive(const char* reason) {
  return error(absl::StatusCode::kDataLoss, "the npz file is cut off or damaged: %s", reason);
}

}  // namespace

absl::StatusOr<Npz> Npz::open(std::shared_ptr<const FileBytes> file) {
  const std::string_view bytes = file->bytes();
  zip_error_t failure;
  zip_error_init(&failure);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> failure_owner(&failure, zip_error_fini);
  zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &failure);
  zip_t* const archive = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &failure);
  if (archive == nullptr) {
    zip_source_free(source);
    return damaged_archive(zip_error_strerror(&failure));
  }

  Npz npz;
  npz.file_ = std::move(file);
  npz.archive_ = {archive, zip_discard};
  npz.source_ = source;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* const file_name = zip_get_name(archive, index, 0);
    if (file_name == nullptr) return damaged_archive(zip_strerror(archive));
    const std::string_view name = file_name;
    if (name.ends_with(".npy")) npz.entries_[std::string(name.substr(0, name.size() - 4))] = index;
  }
  return npz;
}

absl::StatusOr<StoredTensor> Npz::read(uint64_t index, Checksums checksums) const {
  zip_stat_t entry;
  if (zip_stat_index(archive_.get(), index, 0, &entry) != 0) return damaged_archive(zip_strerror(archive_.get()));
  const bool is_plain = entry.comp_method == ZIP_CM_STORE && entry.comp_size == entry.size;
  const std::string_view bytes = is_plain ? locate(index, entry.size) : "";
  if (bytes.empty()) return unpack(index, entry.size);

  if (checksums == Checksums::kVerify &&
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != entry.crc)
    return damaged_archive("CRC error");
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, parse_npy(bytes));
  tensor.owner = file_;
  return tensor;
}

std::string_view Npz::locate(uint64_t index, uint64_t size) const {
  // libzip does not say where an entry lies. But when it has read the entry's start, its source stands just after that.
  std::string start(16, '\0');
  const OpenEntry entry(zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (entry == nullptr || zip_fread(entry.get(), start.data(), start.size()) != std::ssize(start)) return {};
  const int64_t offset = zip_source_tell(source_) - std::ssize(start);
  if (offset < 0) return {};

  const std::string_view bytes = file_->bytes().substr(offset, size);
  return bytes.size() == size && bytes.starts_with(start) ? bytes : "";
}

absl::StatusOr<StoredTensor> Npz::unpack(uint64_t index, uint64_t declared_size) const {
  const OpenEntry file(zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (file == nullptr) return damaged_archive(zip_strerror(archive_.get()));
  if (declared_size >= INT64_MAX) return out_of_memory(static_cast<double>(declared_size));

  // Asking for a byte too many reaches the entry's end, where the library checks its CRC.
  const auto size = static_cast<int64_t>(declared_size);
  LZ_ASSIGN_OR_RETURN(HostMemory memory, allocate_host_memory(size + 1));
  int64_t filled = 0;
  while (filled <= size) {
    const zip_int64_t count = zip_fread(file.get(), memory.get() + filled, size + 1 - filled);
    if (count < 0) return damaged_archive(zip_file_strerror(file.get()));
    if (count == 0) break;
    filled += count;
  }
  if (filled != size) return damaged_archive("an entry does not have the size that it declares");
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, parse_npy({reinterpret_cast<const char*>(memory.get()), declared_size}));
  tensor.owner = std::move(memory);
  return tensor;
}

}  // namespace lazuli
