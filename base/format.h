#pragma once

#include <absl/strings/str_format.h>

#include <new>
#include <string>
#include <utility>

namespace lazuli {

/// Internal: collects the output of `formatted`. Abseil writes to its sink in a destructor, where a failed allocation
/// would end the program, so this only notes the failure.
struct TextSink {
  std::string text;
  bool is_whole = true;

  friend void AbslFormatFlush(TextSink* sink, absl::string_view part) {  // NOLINT(readability-identifier-naming)
    try {
      sink->text.append(part.data(), part.size());
    } catch (const std::bad_alloc&) {
      sink->is_whole = false;
    }
  }
};

/// As absl::StrFormat, except that a failed allocation is a std::bad_alloc that can be caught.
template <typename... Args>
std::string formatted(const absl::FormatSpec<Args...>& format, const Args&... args) {
  TextSink sink;
  absl::Format(&sink, format, args...);
  return sink.is_whole ? std::move(sink.text) : throw std::bad_alloc();
}

}  // namespace lazuli
