#include "lazuli/io/arrays/zip_directory.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/unaligned.h"

namespace lazuli {
namespace {

/// Takes the little-endian fields of a record one after another. Past the end they are 0 or empty, and it is not whole.
class ZipRecord {
 public:
  ZipRecord(std::string_view bytes, uint64_t start) : rest_(bytes) { take(start); }

  std::string_view take(uint64_t count) {
    is_whole_ &= count <= rest_.size();
    const std::string_view taken = is_whole_ ? rest_.substr(0, count) : "";
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T take() {
    const std::string_view bytes = take(sizeof(T));
    return bytes.empty() ? 0 : load_unaligned(reinterpret_cast<const T*>(bytes.data()));
  }

  void expect(std::string_view signature) { is_whole_ &= take(signature.size()) == signature; }
  bool is_whole() const { return is_whole_; }
  bool has_more() const { return is_whole_ && !rest_.empty(); }

 private:
  std::string_view rest_;
  bool is_whole_ = true;
};

absl::StatusOr<std::string_view> find_directory(std::string_view archive) {
  // The last record is followed by a comment, and in Zip64 preceded by one that locates a wider copy of it.
  constexpr size_t kEndBytes = 22;
  constexpr size_t kLocatorBytes = 20;
  const std::string_view tail = archive.substr(archive.size() - std::min(archive.size(), kEndBytes + UINT16_MAX));
  const size_t found = tail.size() < kEndBytes ? std::string_view::npos : tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (found == std::string_view::npos) return absl::DataLossError("its directory is missing");
  const size_t end = archive.size() - tail.size() + found;

  ZipRecord record(archive, end + 12);
  uint64_t size = record.take<uint32_t>();
  uint64_t start = record.take<uint32_t>();
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with("PK\6\7")) {
    record = {archive, ZipRecord(archive, end - kLocatorBytes + 8).take<uint64_t>()};
    record.expect("PK\6\6");
    record.take(36);  // Its size, versions, disks and numbers of entries.
    size = record.take<uint64_t>();
    start = record.take<uint64_t>();
  }

  ZipRecord directory(archive, start);
  const std::string_view bytes = directory.take(size);
  if (!record.is_whole() || !directory.is_whole()) return absl::DataLossError("its directory lies outside it");
  return bytes;
}

/// Replaces each number that has overflowed its 32 bits with the next of those in the extra field for Zip64.
void widen_numbers(std::string_view extra_fields, std::initializer_list<uint64_t*> numbers) {
  constexpr uint16_t kZip64 = 1;
  for (ZipRecord fields(extra_fields, 0); fields.has_more();) {
    const auto kind = fields.take<uint16_t>();
    ZipRecord field(fields.take(fields.take<uint16_t>()), 0);
    for (uint64_t* const number : numbers) {
      if (kind == kZip64 && *number == UINT32_MAX && field.has_more()) *number = field.take<uint64_t>();
    }
  }
}

absl::StatusOr<ZipEntry> read_entry(ZipRecord& directory, std::string_view archive) {
  constexpr uint16_t kDeflate = 8;
  ZipEntry entry;
  directory.expect("PK\1\2");
  directory.take(4);  // Versions.
  const bool is_encrypted = (directory.take<uint16_t>() & 1) != 0;
  const auto method = directory.take<uint16_t>();
  if (method == kDeflate) entry.packing = ZipEntry::Packing::kDeflated;
  if (is_encrypted || (method != 0 && method != kDeflate)) entry.packing = ZipEntry::Packing::kOther;
  directory.take(4);  // The time.
  entry.crc = directory.take<uint32_t>();
  uint64_t packed_size = directory.take<uint32_t>();
  entry.size = directory.take<uint32_t>();
  const auto name_size = directory.take<uint16_t>();
  const auto extra_size = directory.take<uint16_t>();
  const auto comment_size = directory.take<uint16_t>();
  directory.take(8);  // The disk, and attributes.
  uint64_t start = directory.take<uint32_t>();
  entry.name = directory.take(name_size);
  widen_numbers(directory.take(extra_size), {&entry.size, &packed_size, &start});
  directory.take(comment_size);
  if (!directory.is_whole()) return absl::DataLossError("its directory cannot be read");

  // The entry's own header repeats most of that, and ends with a name and extra fields of its own.
  ZipRecord local(archive, start);
  local.expect("PK\3\4");
  local.take(22);
  const uint64_t local_name_size = local.take<uint16_t>();
  local.take(local_name_size + local.take<uint16_t>());
  entry.packed = local.take(packed_size);
  if (!local.is_whole()) return absl::DataLossError("an entry is not where the directory says");
  return entry;
}

}  // namespace

absl::StatusOr<std::vector<ZipEntry>> read_zip_directory(std::string_view archive) {
  LZ_ASSIGN_OR_RETURN(const std::string_view bytes, find_directory(archive));
  std::vector<ZipEntry> entries;
  for (ZipRecord directory(bytes, 0); directory.has_more();) {
    LZ_ASSIGN_OR_RETURN(entries.emplace_back(), read_entry(directory, archive));
  }
  return entries;
}

}  // namespace lazuli
