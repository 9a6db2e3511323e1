// How values are written in messages and listings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lazuli {

/// Internal: `text` with each byte that is no part of a UTF-8 character, and each control character other than a
/// newline or a tab, written as an octal escape.
std::string without_raw_bytes(std::string_view text);
/// `text` with quotes, backslashes, control characters and bytes that are no UTF-8 escaped, so that it stays on its
/// line.
std::string printable(std::string_view text);
/// printable(text), in double quotes.
std::string quote(std::string_view text);

/// Quotes each of `names`, and joins them with commas.
template <typename Names>
std::string quoted_list(const Names& names) {
  std::string list;
  for (const auto& name : names) list += (list.empty() ? "" : ", ") + quote(name);
  return list;
}

/// Internal: quote() and quoted_list() of only the start, for what may be of any length.
std::string short_quote(std::string_view text);
std::string short_quoted_list(std::span<const std::string> names);

/// The shortest text that reads back as exactly `value`.
std::string exact_text(double value);
std::string exact_text(float value);

/// "512 B", "1.5 MiB".
std::string bytes_text(double bytes);

}  // namespace lazuli
