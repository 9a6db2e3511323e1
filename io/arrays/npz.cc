#include "lazuli/io/arrays/npz.h"

#include <absl/cleanup/cleanup.h>
#include <zlib.h>

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/io/arrays/npy.h"

namespace lazuli {
namespace {

constexpr const char* kWrongSize = "an entry does not have the size that it declares";

absl::Status damaged_archive(absl::string_view reason) {
  return error(absl::StatusCode::kDataLoss, "the npz file is cut off or damaged: %s", reason);
}

absl::StatusOr<HostMemory> inflate_entry(const ZipEntry& entry) {
  if (entry.size >= INT64_MAX) return out_of_memory(static_cast<double>(entry.size));
  // A byte too many shows an entry that is longer than it says.
  const uint64_t room = entry.size + 1;
  LZ_ASSIGN_OR_RETURN(HostMemory memory, allocate_host_memory(static_cast<int64_t>(room)));

  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return out_of_memory(1 << MAX_WBITS);
  const absl::Cleanup end_stream = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(entry.packed.data()));
  stream.next_out = reinterpret_cast<Bytef*>(memory.get());
  int outcome = Z_OK;
  while (outcome == Z_OK) {
    stream.avail_in = std::min<uint64_t>(entry.packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(room - stream.total_out, UINT32_MAX);
    outcome = inflate(&stream, Z_NO_FLUSH);
  }

  if (outcome != Z_STREAM_END && stream.total_out < room) return damaged_archive("an entry cannot be unpacked");
  if (stream.total_out != entry.size) return damaged_archive(kWrongSize);
  return memory;
}

}  // namespace

absl::StatusOr<Npz> Npz::open(std::shared_ptr<const FileBytes> file) {
  const absl::StatusOr<std::vector<ZipEntry>> entries = read_zip_directory(file->bytes());
  if (!entries.ok()) return damaged_archive(entries.status().message());

  Npz npz;
  npz.file_ = std::move(file);
  for (const ZipEntry& entry : *entries) {
    if (entry.name.ends_with(".npy")) npz.entries_[std::string(entry.name.substr(0, entry.name.size() - 4))] = entry;
  }
  return npz;
}

absl::StatusOr<StoredTensor> Npz::read(const ZipEntry& entry, Checksums checksums) const {
  if (entry.packing == ZipEntry::Packing::kOther)
    return invalid("the npz file is encrypted, or compressed by a method that NumPy does not write");

  std::string_view bytes = entry.packed;
  std::shared_ptr<const void> owner = file_;
  if (entry.packing == ZipEntry::Packing::kDeflated) {
    LZ_ASSIGN_OR_RETURN(HostMemory memory, inflate_entry(entry));
    bytes = {reinterpret_cast<const char*>(memory.get()), entry.size};
    owner = std::move(memory);
    checksums = Checksums::kVerify;
  }

  if (bytes.size() != entry.size) return damaged_archive(kWrongSize);
  if (checksums == Checksums::kVerify &&
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != entry.crc)
    return damaged_archive("CRC error");
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, parse_npy(bytes));
  tensor.owner = std::move(owner);
  return tensor;
}

}  // namespace lazuli
