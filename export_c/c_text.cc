#include "lazuli/export_c/c_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include <cmath>

#include "lazuli/base/text.h"

namespace lazuli::export_c {
namespace {

std::string float_constant(Exact value, DType dtype) {
  const bool is_double = dtype == DType::kF64;
  if (!std::isfinite(value)) {
    const char* const name = std::isnan(value) ? "NAN" : "INFINITY";
    return absl::StrCat("(", is_double ? "(double)" : "", value < 0 ? "-" : "", name, ")");
  }

  std::string text = is_double ? exact_text(static_cast<double>(value)) : exact_text(static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (!is_double) text += "f";
  return std::signbit(value) ? "(" + text + ")" : text;
}

std::string integer_constant(int64_t value, DType dtype) {
  // C has no negative literals, and these two have no positive counterpart.
  if (value == INT64_MIN) return "INT64_MIN";
  if (dtype == DType::kI64) return absl::StrCat(value < 0 ? "(-" : "(", "INT64_C(", std::abs(value), "))");
  if (value == INT32_MIN) return "INT32_MIN";
  return value < 0 ? absl::StrCat("(", value, ")") : absl::StrCat(value);
}

}  // namespace

const char* c_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kF32: return "float";
    case DType::kF64: return "double";
    case DType::kI32: return "int32_t";
    case DType::kI64: return "int64_t";
    case DType::kF16:
    case DType::kBf16: return "uint16_t";
    case DType::kI8: return "int8_t";
    case DType::kU8:
    case DType::kBool: return "uint8_t";
  }
  // clang-format on
  __builtin_unreachable();
}

std::string c_constant(Exact value, DType dtype) {
  if (!is_float(dtype)) return integer_constant(static_cast<int64_t>(value), dtype);
  const std::string wide = float_constant(value, dtype);
  return is_narrow(dtype) ? absl::StrCat("round_to_", name_of(dtype), "(", wide, ")") : wide;
}

std::string comment_text(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  std::string safe;
  for (const char c : text.substr(0, kMaxLength)) {
    const bool is_plain = absl::ascii_isprint(c) && c != '*' && c != '?' && c != '\\' && c != '%';
    safe += is_plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return text.size() > kMaxLength ? safe + "..." : safe;
}

void append_string_literal(std::string_view bytes, std::string& source) {
  source += '"';
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (absl::ascii_isprint(byte) && byte != '"' && byte != '\\' && byte != '?') {
      source += bytes[i];
      continue;
    }

    // An octal escape ends after three digits, or before a character that is none.
    const bool is_before_digit = i + 1 < bytes.size() && absl::ascii_isdigit(bytes[i + 1]);
    source += '\\';
    for (const int shift : {6, 3, 0}) {
      if (shift == 0 || is_before_digit || byte >> shift != 0) source += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  source += '"';
}

std::string identifier_part(std::string_view text) {
  constexpr size_t kMaxLength = 48;
  std::string part;
  for (const char c : text.substr(0, kMaxLength)) {
    if (absl::ascii_isalnum(c)) {
      part += c;
    } else if (!part.empty() && !part.ends_with('_')) {
      part += '_';
    }
  }
  if (part.ends_with('_')) part.pop_back();
  return part;
}

}  // namespace lazuli::export_c
