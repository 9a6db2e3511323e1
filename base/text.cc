#include "lazuli/base/text.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "lazuli/base/format.h"

namespace lazuli {
namespace {

template <typename T>
std::string shortest(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

/// The number of bytes in the first character of `text`, or 0 if that is not valid UTF-8 or is a control character.
size_t size_of_first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return (lead >= ' ' && lead != 127) || lead == '\n' || lead == '\t' ? 1 : 0;
  if (size == 1 || size > std::min<size_t>(4, text.size())) return 0;

  char32_t code = lead & (127 >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 63);
  }
  constexpr std::array<char32_t, 5> kLeastCodeOfSize = {0, 0, 0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeastCodeOfSize[size] && code <= 0x10FFFF && !is_surrogate ? size : 0;
}

}  // namespace

std::string without_raw_bytes(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t size = size_of_first_character(text);
    shown += size > 0 ? std::string(text.substr(0, size)) : formatted("\\%03o", int{static_cast<uint8_t>(text[0])});
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return shown;
}

std::string printable(std::string_view text) {
  return without_raw_bytes(absl::Utf8SafeCEscape({text.data(), text.size()}));
}
std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

std::string short_quote(std::string_view text) {
  constexpr size_t kMaxBytes = 60;
  return text.size() <= kMaxBytes ? quote(text) : quote(text.substr(0, kMaxBytes)) + "...";
}

std::string short_quoted_list(std::span<const std::string> names) {
  constexpr size_t kMaxListed = 12;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMaxListed)))
    list += (list.empty() ? "" : ", ") + short_quote(name);
  return names.size() > kMaxListed ? list + ", ..." : list;
}

std::string exact_text(double value) { return shortest(value); }
std::string exact_text(float value) { return shortest(value); }

std::string bytes_text(double bytes) {
  if (bytes < 1024) return formatted("%.0f B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return formatted("%.1f %s", bytes, unit);
  }
  return formatted("%.1f TiB", bytes / 1024);
}

}  // namespace lazuli
