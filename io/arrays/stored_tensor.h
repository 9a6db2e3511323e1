// A tensor as a file holds it, and its conversion to an Array.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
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
  /// They may lie at any address.
  std::string_view bytes;
  /// Keeps the bytes alive. If it is null, whoever has made the tensor does that.
  std::shared_ptr<const void> owner;
};

/// Verifying them reads all of a file's values, which is a waste if only their shapes are wanted.
enum class Checksums : uint8_t { kVerify, kSkip };

/// The array's own bytes as a tensor.
StoredTensor as_stored(const Array& array);
/// Whether the elements lie where their C++ type may.
bool is_aligned(const StoredTensor& tensor);

/// Whether a tensor of this type and shape can be read from this many bytes.
absl::Status check_stored(const StoredType& type, const Shape& shape, int64_t bytes);
absl::Status check_stored(const StoredTensor& tensor);
/// Whether elements of `type` are those of `dtype` as they are.
bool is_stored_as(const StoredType& type, DType dtype);

/// The type of such elements. For integers that no type matches it is i32 or i64.
DType nearest_dtype(const StoredType& type);

/// Converts to `dtype`, by default to the nearest. Rounding a float is allowed, but a value that would overflow, or an
/// integer that would change, is an error.
absl::StatusOr<Array> convert(const StoredTensor& tensor, std::optional<DType> dtype);
/// The same into `target`, which has as many elements. The tensor must have passed check_stored.
absl::Status convert_into(const StoredTensor& tensor, const Array& target);
/// The same in little memory: it passes the result's bytes to `take`, piece by piece.
absl::Status convert_in_pieces(const StoredTensor& tensor, DType dtype,
                               absl::FunctionRef<absl::Status(std::string_view piece)> take);

}  // namespace lazuli
