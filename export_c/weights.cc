#include "lazuli/export_c/weights.h"

#include <absl/strings/str_cat.h>

#include <cstring>

#include "lazuli/base/host_memory.h"
#include "lazuli/export_c/c_text.h"

namespace lazuli::export_c {

int64_t Weights::place(const std::string& key, const Array& values) {
  const auto [entry, is_new] = entries_.try_emplace(key, Entry{size_, values});
  if (is_new) size_ += round_up(values.type().bytes(), kAlignment);
  return entry->second.offset;
}

int64_t Weights::find(const std::string& key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? -1 : entry->second.offset;
}

std::string Weights::bytes(std::string_view header) const {
  std::string block(header);
  block.resize(size_);
  for (const auto& [key, entry] : entries_) {
    const std::span<const std::byte> values = entry.values.bytes();
    if (!values.empty()) std::memcpy(&block[entry.offset], values.data(), values.size());
  }
  return block;
}

std::string define_weights(std::string_view bytes) {
  // A compiler reads strings a hundred times as fast as lists of numbers. C99 lets it refuse one of more than 4,095
  // characters, or a line that long.
  constexpr int64_t kRowBytes = 960;
  const int64_t rows = round_up(std::ssize(bytes), kRowBytes) / kRowBytes;
  std::string source = absl::StrCat(R"(/* Each string fills its row, and so has no zero at its end. */
#if defined(__has_warning)
#if __has_warning("-Wunterminated-string-initialization")
#pragma clang diagnostic ignored "-Wunterminated-string-initialization"
#endif
#elif defined(__GNUC__) && __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif
static const union {
  unsigned char rows[)",
                                    rows, "][", kRowBytes, R"(];
  double aligned;
} weight_bytes ALIGNED = {{
)");
  source.reserve(source.size() + 3 * bytes.size());
  for (int64_t row = 0; row < rows; ++row) {
    append_string_literal(bytes.substr(row * kRowBytes, kRowBytes), source);
    source += ",\n";
  }
  source += "}};\nstatic const unsigned char* const weights = (const unsigned char*)&weight_bytes;\n";
  return source;
}

}  // namespace lazuli::export_c
