#include "lazuli/base/text.h"

#include <absl/strings/escaping.h>

#include <array>
#include <charconv>

#include "lazuli/base/format.h"

namespace lazuli {
namespace {

template <typename T>
std::string shortest(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

std::string printable(std::string_view text) { return absl::Utf8SafeCEscape({text.data(), text.size()}); }
std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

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
