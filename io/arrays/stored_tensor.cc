#include "lazuli/io/arrays/stored_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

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

/// Converts `count` elements at any address to a narrower type of their kind. It returns false if an integer has
/// changed, or a float is infinite and so may have overflowed.
template <typename From, typename To>
bool narrow_in_bulk(const char* from, std::byte* to, int64_t count) {
  // Blocks of a fixed size, with no branch in them, are what the compiler vectorises.
  constexpr int64_t kBlock = 64;
  std::array<From, kBlock> wide = {};
  std::array<To, kBlock> narrow = {};
  int32_t doubts = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t size = std::min(kBlock, count - first);
    std::memcpy(wide.data(), from + first * sizeof(From), size * sizeof(From));
    for (int64_t i = 0; i < kBlock; ++i) {
      narrow[i] = static_cast<To>(wide[i]);
      if constexpr (std::floating_point<To>) {
        doubts |= std::abs(narrow[i]) > std::numeric_limits<To>::max() ? 1 : 0;
      } else {
        doubts |= static_cast<int32_t>((wide[i] ^ narrow[i]) >> 32);
      }
    }
    std::memcpy(to + first * sizeof(To), narrow.data(), size * sizeof(To));
  }
  return doubts == 0;
}

/// Tries the loops for common types on the `count` elements from `first` on, and returns whether one has converted all.
bool convert_in_bulk(const StoredTensor& tensor, int64_t first, int64_t count, DType dtype, std::byte* to) {
  const DType own = nearest_dtype(tensor.type);
  if (!is_stored_as(tensor.type, own) || tensor.column_major) return false;
  if (own == DType::kBool) return false;  // It may be stored as any byte.

  const char* const from = tensor.bytes.data() + first * tensor.type.bytes;
  // These two are NumPy's defaults, so whole data sets come in them.
  if (own == DType::kF64 && dtype == DType::kF32) return narrow_in_bulk<double, float>(from, to, count);
  if (own == DType::kI64 && dtype == DType::kI32) return narrow_in_bulk<int64_t, int32_t>(from, to, count);
  return (own == dtype || is_aligned(tensor)) && !convert_elements(from, own, to, dtype, count).has_value();
}

/// Converts the `count` elements from `first` on, counted row-major.
absl::Status convert_range(const StoredTensor& tensor, int64_t first, int64_t count, DType dtype, std::byte* to) {
  if (convert_in_bulk(tensor, first, count, dtype, to)) return absl::OkStatus();

  for (int64_t index = first; index < first + count; ++index) {
    const int64_t position = tensor.column_major ? column_major_position(tensor.shape, index) : index;
    const Exact value = decode(tensor.type, tensor.bytes.data() + position * tensor.type.bytes);
    if (!keeps_meaning(value, dtype))
      return unconvertible(value, nearest_dtype(tensor.type), tensor.shape, index, dtype);
    write_element(to, dtype, index - first, value);
  }
  return absl::OkStatus();
}

}  // namespace

StoredTensor as_stored(const Array& array) {
  const DType dtype = array.dtype();
  return {.type = {.name = name_of(dtype), .kind = stored_kind_of(dtype), .bytes = static_cast<int>(size_of(dtype))},
          .shape = array.shape(),
          .bytes = {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()},
          .owner = array.owner()};
}

bool is_aligned(const StoredTensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.bytes.data()) % tensor.type.bytes == 0;
}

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

absl::Status check_stored(const StoredTensor& tensor) {
  return check_stored(tensor.type, tensor.shape, std::ssize(tensor.bytes));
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
  LZ_RETURN_IF_ERROR(check_stored(tensor));
  LZ_ASSIGN_OR_RETURN(Array array, Array::zeros(dtype.value_or(nearest_dtype(tensor.type)), tensor.shape));
  LZ_RETURN_IF_ERROR(convert_into(tensor, array));
  return array;
}

absl::Status convert_into(const StoredTensor& tensor, const Array& target) {
  return convert_range(tensor, 0, tensor.shape.elements(), target.dtype(), target.bytes().data());
}

absl::Status convert_in_pieces(const StoredTensor& tensor, DType dtype,
                               absl::FunctionRef<absl::Status(std::string_view piece)> take) {
  constexpr int64_t kPieceElements = 1 << 15;
  const int64_t total = tensor.shape.elements();
  std::vector<std::byte> piece;
  for (int64_t first = 0; first < total; first += kPieceElements) {
    const int64_t count = std::min(kPieceElements, total - first);
    piece.resize(count * size_of(dtype));
    LZ_RETURN_IF_ERROR(convert_range(tensor, first, count, dtype, piece.data()));
    LZ_RETURN_IF_ERROR(take({reinterpret_cast<const char*>(piece.data()), piece.size()}));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
