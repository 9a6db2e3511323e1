// The spellings of C99, and a writer that indents it.
#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "lazuli/device/tensor/dtype.h"

namespace lazuli::export_c {

/// Floats of 16 bits are their bits, as uint16_t.
const char* c_type(DType dtype);
/// An expression that has exactly this value and type.
std::string c_constant(Exact value, DType dtype);

// A user's text passes through one of these three on its way into the source.

/// Text that cannot end a comment, start one, form a trigraph or join two lines.
std::string comment_text(std::string_view text);
/// Appends a string literal of any bytes.
void append_string_literal(std::string_view bytes, std::string& source);
/// `text` with an underscore for each run of characters that an identifier cannot have.
std::string identifier_part(std::string_view text);

/// Statements, indented by the blocks that they stand in.
class Code {
 public:
  template <typename... Parts>
  void line(const Parts&... parts) {
    text_.append(2 * depth_, ' ');
    absl::StrAppend(&text_, absl::StrCat(parts...), "\n");
  }

  /// Starts a block after a head such as "if (x)".
  template <typename... Parts>
  void open(const Parts&... head) {
    line(head..., sizeof...(head) > 0 ? " {" : "{");
    ++depth_;
  }
  /// Starts a loop of `counter` from 0 up to `end`.
  void open_loop(const std::string& counter, const absl::AlphaNum& end) {
    open("for (ptrdiff_t ", counter, " = 0; ", counter, " < ", end, "; ++", counter, ")");
  }

  size_t depth() const { return depth_; }
  void close() {
    --depth_;
    line("}");
  }
  void close_to(size_t depth) {
    while (depth_ > depth) close();
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  /// It starts within a function.
  size_t depth_ = 1;
};

}  // namespace lazuli::export_c
