#include "lazuli/io/arrays/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

using Kind = StoredType::Kind;

static_assert(std::endian::native == std::endian::little, "Arrays are read and written as they lie in memory.");

/// The value of the stored element that starts at `element`.
Exact decode(const StoredType& type, const char* element) {
  uint64_t bits = 0;
  for (int i = 0; i < type.bytes; ++i) {
    bits = bits << 8 | static_cast<uint8_t>(element[type.big_endian ? i : type.bytes - 1 - i]);
  }

  // Shifting up and back down extends the sign of an integer.
  const int unused = 64 - 8 * type.bytes;
  if (type.kind == Kind::kSigned) return static_cast<Exact>(static_cast<int64_t>(bits << unused) >> unused);
  if (type.kind == Kind::kUnsigned) return static_cast<Exact>(bits);
  if (type.kind == Kind::kBool) return bits != 0 ? 1 : 0;
  if (type.kind == Kind::kBrainFloat) return std::bit_cast<BFloat16>(static_cast<uint16_t>(bits));
  if (type.bytes == 2) return std::bit_cast<Float16>(static_cast<uint16_t>(bits));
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

/// How a file describes the elements of `dtype`, apart from their size.
Kind stored_kind_of(DType dtype) {
  // clang-format off
  switch (traits_of(dtype).type_class) {
    case DTypeClass::kFloat: return dtype == DType::kBf16 ? Kind::kBrainFloat : Kind::kFloat;
    case DTypeClass::kSignedInteger: return Kind::kSigned;
    case DTypeClass::kUnsignedInteger: return Kind::kUnsigned;
    case DTypeClass::kBool: return Kind::kBool;
  }
  // clang-format on
  __builtin_unreachable();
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

DType nearest_dtype(const StoredType& type) {
  for (const DTypeTraits& row : kDTypes) {
    if (type.kind == stored_kind_of(row.dtype) && type.bytes == row.size) return row.dtype;
  }
  return type.bytes < 4 ? DType::kI32 : DType::kI64;
}

bool is_stored_as(const StoredType& type, DType dtype) {
  return type.kind == stored_kind_of(dtype) && type.bytes == size_of(dtype) && !type.big_endian;
}

absl::StatusOr<Array> convert(const StoredTensor& tensor, std::optional<DType> dtype) {
  const StoredType& type = tensor.type;
  LZ_RETURN_IF_ERROR(check_stored(type, tensor.shape, std::ssize(tensor.bytes)));
  const int64_t count = tensor.shape.elements();
  const DType target = dtype.value_or(nearest_dtype(type));
  LZ_ASSIGN_OR_RETURN(Array array, Array::zeros(target, tensor.shape));

  // A bool may be stored as any byte, and other elements at any address.
  const DType own = nearest_dtype(type);
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.bytes.data()) % type.bytes == 0;
  if (is_stored_as(type, own) && !tensor.column_major && own != DType::kBool && (own == target || is_aligned)) {
    LZ_RETURN_IF_ERROR(convert_values(tensor.bytes.data(), {own, tensor.shape}, array.bytes().data(), target));
    return array;
  }

  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = tensor.column_major ? column_major_position(tensor.shape, i) : i;
    const Exact value = decode(type, tensor.bytes.data() + position * type.bytes);
    if (!keeps_meaning(value, target)) return unconvertible(value, own, tensor.shape, i, target);
    write_element(array.bytes().data(), target, i, value);
  }
  return array;
}

}  // namespace lazuli
