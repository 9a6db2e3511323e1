#include "lazuli/io/arrays/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

using Kind = StoredType::Kind;

static_assert(std::endian::native == std::endian::little, "Arrays are read and written as they lie in memory.");

/// Decodes an IEEE binary16: a sign bit, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
double from_half(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  return bits >> 15 != 0 ? -size : size;
}

/// The value of the stored element that starts at `element`.
double decode(const StoredType& type, const char* element) {
  uint64_t bits = 0;
  for (int i = 0; i < type.bytes; ++i) {
    bits = bits << 8 | static_cast<uint8_t>(element[type.big_endian ? i : type.bytes - 1 - i]);
  }

  // Shifting up and back down extends the sign of an integer.
  const int unused = 64 - 8 * type.bytes;
  if (type.kind == Kind::kSigned) return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  if (type.kind == Kind::kUnsigned) return static_cast<double>(bits);
  if (type.kind == Kind::kBool) return bits != 0 ? 1 : 0;
  if (type.kind == Kind::kBrainFloat) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  if (type.bytes == 2) return from_half(bits);
  return type.bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

/// Where element `index`, counted row-major, lies in a column-major tensor.
int64_t column_major_position(const Shape& shape, int64_t index) {
  int64_t position = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position = position * shape[axis] + index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

/// Whether `value` survives a conversion to `dtype`. A float may be rounded, but must not overflow.
bool keeps_meaning(double value, DType dtype) {
  const double result = converted(value, dtype);
  return is_float(dtype) ? !std::isfinite(value) || std::isfinite(result) : result == value;
}

/// How a file describes the elements of `dtype`, apart from their size.
Kind stored_kind_of(DType dtype) {
  switch (dtype) {
    case DType::kF32:
    case DType::kF64:
      return Kind::kFloat;
    case DType::kI32:
      return Kind::kSigned;
  }
  __builtin_unreachable();
}

/// The type that stored elements are read as, unless the caller asks for another: their own if a tensor can have it,
/// and otherwise f32 for floats and i32 for the rest.
DType default_dtype_for(const StoredType& type) {
  for (const DTypeTraits& row : kDTypes) {
    if (type.kind == stored_kind_of(row.dtype) && type.bytes == row.size) return row.dtype;
  }
  return type.kind == Kind::kFloat || type.kind == Kind::kBrainFloat ? DType::kF32 : DType::kI32;
}

}  // namespace

absl::Status check_stored(const StoredType& type, const Shape& shape, int64_t bytes) {
  if (type.kind == Kind::kUnsupported) {
    return invalid("its type is %s, but only floats, integers and bools can be read", type.name);
  }
  LZ_RETURN_IF_ERROR(check_rank(shape));
  LZ_RETURN_IF_ERROR(check_concrete_shape(shape));
  if (shape.elements() * type.bytes == bytes) return absl::OkStatus();
  return error(absl::StatusCode::kDataLoss, "it is cut off or damaged: %s%s takes %d bytes, but there are %d",
               type.name, shape.to_string(), shape.elements() * type.bytes, bytes);
}

bool is_stored_as(const StoredType& type, DType dtype) {
  return type.kind == stored_kind_of(dtype) && type.bytes == size_of(dtype) && !type.big_endian;
}

absl::StatusOr<Array> convert(const StoredTensor& tensor, std::optional<DType> dtype) {
  const StoredType& type = tensor.type;
  LZ_RETURN_IF_ERROR(check_stored(type, tensor.shape, std::ssize(tensor.bytes)));
  const int64_t count = tensor.shape.elements();
  const DType target = dtype.value_or(default_dtype_for(type));
  LZ_ASSIGN_OR_RETURN(Array array, Array::zeros(target, tensor.shape));

  if (is_stored_as(type, target) && !tensor.column_major) {
    std::ranges::copy(std::as_bytes(std::span(tensor.bytes)), array.bytes().begin());
    return array;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = tensor.column_major ? column_major_position(tensor.shape, i) : i;
    const double value = decode(type, tensor.bytes.data() + position * type.bytes);
    if (!keeps_meaning(value, target)) {
      const int64_t row = tensor.shape.rank() == 0 ? 0 : i / (count / tensor.shape[0]);
      return invalid("row %d holds %s, which cannot be an %s", row, exact_text(value), name_of(target));
    }
    array.set(i, value);
  }
  return array;
}

}  // namespace lazuli
