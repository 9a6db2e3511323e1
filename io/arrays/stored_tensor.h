// A tensor as a file holds it, and its conversion to an Array.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lazuli/device/tensor/array.h"

namespace lazuli {

struct StoredType {
  enum class Kind : uint8_t { kUnsupported, kFloat, kBrainFloat, kSigned, kUnsigned, kBool };

  /// As the file spells it.
  std::string name;
  Kind kind = Kind::kUnsupported;
  int bytes = 0;
  bool big_endian = false;
};

struct StoredTensor {
  StoredType type;
  Shape shape;
  bool column_major = false;
  std::string_view bytes;
};

/// Whether a tensor of this type and shape can be read from this many bytes.
absl::Status check_stored(const StoredType& type, const Shape& shape, int64_t bytes);
/// Whether elements of `type` are those of `dtype` as they are.
bool is_stored_as(const StoredType& type, DType dtype);

/// The type of such elements. For integers that no type matches it is i32 or i64.
DType nearest_dtype(const StoredType& type);

/// Converts to `dtype`, by default to the nearest. Rounding a float is allowed, but a value that would overflow, or an
/// integer that would change, is an error.
absl::StatusOr<Array> convert(const StoredTensor& tensor, std::optional<DType> dtype);

}  // namespace lazuli
