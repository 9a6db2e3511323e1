// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
#include "lazuli/io/arrays/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <cstring>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

using Kind = StoredType::Kind;

absl::Status damaged(const char* reason) {
  return error(absl::StatusCode::kDataLoss, "the npy data is cut off or damaged: %s", reason);
}

/// Returns the rest of the header from where the value of `key` starts, or an empty string if the key is missing. A
/// value's opening quote is skipped too.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t closing_quote = header.find_first_of("'\"", header.find(key));
  const size_t start = header.find_first_not_of("'\" \t:", closing_quote);
  return start == std::string_view::npos ? "" : header.substr(start);
}

/// Parses a NumPy type such as <f4: a byte order, a letter for the kind, and the size in bytes. Any other type gives
/// Kind::kUnsupported, with a name for the error message.
StoredType type_from(std::string_view descr) {
  if (descr.starts_with('[')) return {"a structured record"};
  descr = descr.substr(0, descr.find_first_of("'\""));
  StoredType type = {.name = quote(descr), .big_endian = descr.starts_with('>')};

  descr.remove_prefix(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (descr.starts_with('O')) return {"object"};
  if (descr.size() != 2 || std::string_view("1248").find(descr[1]) == std::string_view::npos) return type;
  type.bytes = descr[1] - '0';

  if (descr[0] == 'f' && type.bytes > 1) type.kind = Kind::kFloat;
  if (descr[0] == 'i') type.kind = Kind::kSigned;
  if (descr[0] == 'u') type.kind = Kind::kUnsigned;
  if (descr[0] == 'b') type.kind = Kind::kBool;
  return type;
}

absl::StatusOr<Shape> shape_from(std::string_view tuple) {
  const size_t end = tuple.find(')');
  if (!tuple.starts_with('(') || end == std::string_view::npos) return damaged("the header has no shape");
  Sizes sizes;
  for (const absl::string_view size :
       absl::StrSplit(absl::string_view(tuple.data() + 1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &sizes.emplace_back()) || sizes.back() < 0) {
      return damaged("the shape is not a list of sizes");
    }
  }
  return Shape(sizes);
}

}  // namespace

absl::StatusOr<StoredTensor> parse_npy(std::string_view bytes) {
  // A file has 6 bytes of magic, 2 of version, the header's length in 2 or 4 bytes, the header, and then the data.
  constexpr size_t kLengthAt = 8;
  constexpr uint32_t kMaxHeader = 1 << 20;
  if (!looks_like_npy(bytes)) return invalid("it is not in the npy format");
  if (bytes.size() < kLengthAt + 4) return damaged("it has no header");
  const int version = static_cast<uint8_t>(bytes[6]);
  if (version < 1 || version > 3) return invalid("npy version %d is not one of 1 to 3", version);

  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kLengthAt, length_bytes);
  bytes.remove_prefix(kLengthAt + length_bytes);
  if (length > kMaxHeader) return invalid("the npy header has %d bytes, and the limit is %d", length, kMaxHeader);
  if (length > bytes.size()) return damaged("the header is longer than the file");

  const std::string_view header = bytes.substr(0, length);
  const std::string_view descr = value_of(header, "descr");
  const std::string_view order = value_of(header, "fortran_order");
  if (descr.empty() || !(order.starts_with("True") || order.starts_with("False"))) {
    return damaged("the header has no descr or no fortran_order");
  }
  StoredTensor tensor = {
      .type = type_from(descr), .column_major = order.starts_with("True"), .bytes = bytes.substr(length)};
  if (tensor.type.kind == Kind::kUnsupported) return tensor;
  LZ_ASSIGN_OR_RETURN(tensor.shape, shape_from(value_of(header, "shape")));
  return tensor;
}

}  // namespace lazuli
