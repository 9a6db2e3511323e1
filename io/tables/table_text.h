// From the bytes of a table's file to its text.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace lazuli {

inline constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";

/// Decompresses gzip, xz or zstd, converts UTF-16 that starts with a byte-order mark to UTF-8, and drops UTF-8's own
/// mark. The result points into `bytes` or into `storage`.
absl::StatusOr<std::string_view> text_of_table(std::string_view bytes, std::string& storage);

}  // namespace lazuli
