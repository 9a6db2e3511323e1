#include "lazuli/io/arrays/npz.h"

#include <absl/cleanup/cleanup.h>
#include <unzip.h>
#include <zlib.h>

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/io/arrays/npy.h"

namespace lazuli {
namespace {

absl::Status damaged_archive(const char* reason) {
  return error(absl::StatusCode::kDataLoss, "the npz file is cut off or damaged: %s", reason);
}

bool has_checksum(std::string_view bytes, uint64_t crc) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) == crc;
}

}  // namespace

/// A file's bytes, as the stream that minizip reads.
struct Npz::Archive {
  explicit Archive(std::shared_ptr<const FileBytes> opened) : file(std::move(opened)), bytes(file->bytes()) {
    zlib_filefunc64_def calls = {
        .zopen64_file = [](void* self, const void* /*name*/, int /*mode*/) { return self; },
        .zread_file = [](void* self, void* /*stream*/, void* to, uLong count) { return of(self).read(to, count); },
        .ztell64_file = [](void* self, void* /*stream*/) -> ZPOS64_T { return of(self).position; },
        .zseek64_file = [](void* self, void* /*stream*/, ZPOS64_T offset,
                           int origin) { return of(self).seek(offset, origin); },
        .zclose_file = [](void* /*self*/, void* /*stream*/) { return 0; },
        .zerror_file = [](void* /*self*/, void* /*stream*/) { return 0; },
        .opaque = this};
    handle = unzOpen2_64("", &calls);
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { unzClose(handle); }

  static Archive& of(void* self) { return *static_cast<Archive*>(self); }

  uLong read(void* to, uLong count) {
    const size_t copied = bytes.copy(static_cast<char*>(to), count, position);
    position += copied;
    return copied;
  }

  int64_t seek(uint64_t offset, int origin) {
    if (origin != ZLIB_FILEFUNC_SEEK_SET) offset += origin == ZLIB_FILEFUNC_SEEK_END ? bytes.size() : position;
    if (offset > bytes.size()) return -1;
    position = offset;
    return 0;
  }

  std::shared_ptr<const FileBytes> file;
  std::string_view bytes;
  size_t position = 0;
  /// Null if it is no archive.
  unzFile handle = nullptr;
};

absl::StatusOr<Npz> Npz::open(std::shared_ptr<const FileBytes> file) {
  Npz npz;
  constexpr size_t kBytesOfEmptyArchive = 22;  // minizip would refuse that.
  if (file->bytes().starts_with("PK\5\6") && file->bytes().size() == kBytesOfEmptyArchive) return npz;
  npz.archive_ = std::make_shared<Archive>(std::move(file));
  void* const handle = npz.archive_->handle;
  if (handle == nullptr) return damaged_archive("its directory is missing");

  std::string buffer(UINT16_MAX, '\0');
  for (int moved = unzGoToFirstFile(handle); moved != UNZ_END_OF_LIST_OF_FILE; moved = unzGoToNextFile(handle)) {
    unz_file_info64 entry;
    if (moved != UNZ_OK ||
        unzGetCurrentFileInfo64(handle, &entry, buffer.data(), buffer.size(), nullptr, 0, nullptr, 0) != UNZ_OK)
      return damaged_archive("its directory cannot be read");
    const std::string_view name(buffer.data(), entry.size_filename);
    if (name.ends_with(".npy")) npz.entries_[std::string(name.substr(0, name.size() - 4))] = unzGetOffset64(handle);
  }
  return npz;
}

absl::StatusOr<StoredTensor> Npz::read(uint64_t place, Checksums checksums) const {
  void* const handle = archive_->handle;
  unz_file_info64 entry;
  if (unzSetOffset64(handle, place) != UNZ_OK ||
      unzGetCurrentFileInfo64(handle, &entry, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK)
    return damaged_archive("its directory cannot be read");
  const bool is_stored = entry.compression_method == 0;
  const bool is_encrypted = (entry.flag & 1) != 0;
  if (is_encrypted || (!is_stored && entry.compression_method != Z_DEFLATED))
    return invalid("the npz file is encrypted, or compressed by a method that NumPy does not write");

  if (unzOpenCurrentFile(handle) != UNZ_OK) return damaged_archive("an entry cannot be opened");
  const absl::Cleanup close_entry = [&] { unzCloseCurrentFile(handle); };
  if (!is_stored) return unpack(entry.uncompressed_size, entry.crc);

  const size_t start = std::min<uint64_t>(unzGetCurrentFileZStreamPos64(handle), archive_->bytes.size());
  const std::string_view bytes = archive_->bytes.substr(start, entry.compressed_size);
  if (bytes.size() != entry.uncompressed_size)
    return damaged_archive("an entry does not have the size that it declares");
  if (checksums == Checksums::kVerify && !has_checksum(bytes, entry.crc)) return damaged_archive("CRC error");
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, parse_npy(bytes));
  tensor.owner = archive_->file;
  return tensor;
}

absl::StatusOr<StoredTensor> Npz::unpack(uint64_t declared_size, uint64_t checksum) const {
  if (declared_size >= INT64_MAX) return out_of_memory(static_cast<double>(declared_size));
  const auto size = static_cast<int64_t>(declared_size);
  LZ_ASSIGN_OR_RETURN(HostMemory memory, allocate_host_memory(size));
  for (int64_t filled = 0; filled < size;) {
    const auto wanted = static_cast<unsigned>(std::min<int64_t>(size - filled, INT32_MAX));
    const int count = unzReadCurrentFile(archive_->handle, memory.get() + filled, wanted);
    if (count < 0) return damaged_archive("an entry cannot be unpacked");
    if (count == 0) return damaged_archive("an entry does not have the size that it declares");
    filled += count;
  }

  const std::string_view bytes(reinterpret_cast<const char*>(memory.get()), declared_size);
  // minizip stops at the declared size, so a longer entry shows only here.
  if (!has_checksum(bytes, checksum))
    return damaged_archive("CRC error, or an entry does not have the size that it declares");
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, parse_npy(bytes));
  tensor.owner = std::move(memory);
  return tensor;
}

}  // namespace lazuli
