#include "lazuli/io/arrays/npz.h"

#include <zip.h>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/io/arrays/npy.h"

namespace lazuli {
namespace {

absl::Status damaged_archive(const char* reason) {
  return error(absl::StatusCode::kDataLoss, "the npz file is cut off or damaged: %s", reason);
}

}  // namespace

absl::StatusOr<Npz> Npz::open(std::string_view bytes) {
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
  npz.archive_ = {archive, zip_discard};
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* const file_name = zip_get_name(archive, index, 0);
    if (file_name == nullptr) return damaged_archive(zip_strerror(archive));
    const std::string_view name = file_name;
    if (name.ends_with(".npy")) npz.entries_[std::string(name.substr(0, name.size() - 4))] = index;
  }
  return npz;
}

absl::StatusOr<Array> Npz::read(uint64_t index, std::optional<DType> dtype) const {
  zip_stat_t entry;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (file == nullptr || zip_stat_index(archive_.get(), index, 0, &entry) != 0)
    return damaged_archive(zip_strerror(archive_.get()));
  if (entry.size >= INT64_MAX) return out_of_memory(static_cast<double>(entry.size));

  // Asking for a byte too many reaches the entry's end, where the library checks its CRC.
  const auto size = static_cast<int64_t>(entry.size);
  LZ_ASSIGN_OR_RETURN(const HostMemory memory, allocate_host_memory(size + 1));
  int64_t filled = 0;
  while (filled <= size) {
    const zip_int64_t count = zip_fread(file.get(), memory.get() + filled, size + 1 - filled);
    if (count < 0) return damaged_archive(zip_file_strerror(file.get()));
    if (count == 0) break;
    filled += count;
  }
  if (filled != size) return damaged_archive("an entry does not have the size that it declares");
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, parse_npy({reinterpret_cast<const char*>(memory.get()), entry.size}));
  return convert(tensor, dtype);
}

}  // namespace lazuli
