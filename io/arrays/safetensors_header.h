// The header of a safetensors file, and the checksum of our own that it may hold.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <string_view>

#include "lazuli/io/arrays/stored_tensor.h"

namespace lazuli {

using Metadata = std::map<std::string, std::string>;

/// A file starts with the length of its header in this many bytes. The tensors' data follows the header.
inline constexpr int64_t kHeaderLengthBytes = 8;

struct SafetensorsHeader {
  struct Entry {
    StoredType type;
    Shape shape;
    /// In bytes from the start of the data.
    int64_t begin = 0;
    int64_t end = 0;
  };

  std::map<std::string, Entry> entries;
  Metadata metadata;

  /// Adds an entry whose data follows that of the others. Its name must sort after theirs.
  void append(const std::string& name, const TensorType& type);
  /// The size of all data, for a header that append() has built.
  int64_t data_bytes() const { return entries.empty() ? 0 : entries.rbegin()->second.end; }
};

/// Whether `bytes` start as the format does: with a small 64-bit length, which no text can.
bool looks_like_safetensors(std::string_view bytes);

/// The length of the header in a file of `file_bytes` that begins with `start`.
absl::StatusOr<int64_t> header_length(std::string_view start, int64_t file_bytes);
/// Parses the JSON of a header, and checks that its entries fill the `data_bytes` that follow it.
absl::StatusOr<SafetensorsHeader> parse_header(std::string_view text, int64_t data_bytes);
/// Returns all bytes that precede the data. Their number does not depend on `checksum`.
absl::StatusOr<std::string> encode_header(const SafetensorsHeader& header, uint64_t checksum);

/// Passes the data of one entry to `add`, in any number of pieces.
using EntryReader = absl::FunctionRef<absl::Status(const std::string& name, const SafetensorsHeader::Entry& entry,
                                                   absl::FunctionRef<void(std::string_view piece)> add)>;

/// The checksum covers the contents but not their order in the file, so it survives being saved again by another tool.
/// docs/file-format.md specifies it. `read` is called once for each entry, in the order of the names.
absl::StatusOr<uint64_t> compute_checksum(const SafetensorsHeader& header, EntryReader read);
/// A header without a checksum passes.
absl::Status verify_checksum(const SafetensorsHeader& header, EntryReader read);
/// Returns the header's checksum, or an empty string. Every file that Lazuli writes has one.
std::string checksum_in(const SafetensorsHeader& header);

}  // namespace lazuli
