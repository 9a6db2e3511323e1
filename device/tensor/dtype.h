// The table of element types. Code that depends on a property of a type reads it here. Code that depends on the type
// itself uses visit_dtype, or a switch without a default, so that the compiler points at it when a type is added.
#pragma once

#include <array>
#include <cfloat>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "lazuli/device/tensor/float16.h"

namespace lazuli {

/// The last five are narrow: they only store values. An operation on them computes in f32 or i32, and rounds or wraps
/// its result once.
enum class DType : uint8_t { kF32, kI32, kF64, kI64, kF16, kBf16, kI8, kU8, kBool };

enum class DTypeClass : uint8_t { kFloat, kSignedInteger, kUnsignedInteger, kBool };

/// Holds an element of any type exactly, which a double does not do for an i64.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct DTypeTraits {
  DType dtype;
  /// As graph files and messages spell it.
  const char* name;
  /// As the header of a safetensors file spells it.
  const char* safetensors_name;
  DTypeClass type_class;
  /// The type that operations on it compute in. That is itself unless it is narrow.
  DType wide;
  /// In bytes.
  int64_t size;
  /// The binary digits of a float's significand, its leading one included, or of an integer without its sign.
  int digits;
  /// No finite value has a magnitude above 2 to this power.
  int max_exponent;
  /// The range of the finite values.
  Exact lowest;
  Exact highest;
};

/// A row for each DType, in the order of the enum.
inline constexpr auto kDTypes = [] {
  using enum DType;
  using Class = DTypeClass;
  // clang-format off
  return std::to_array<DTypeTraits>({
      //      name    file    class                    wide  size digits max_exponent, lowest, highest
      {kF32,  "f32",  "F32",  Class::kFloat,           kF32, 4,   24,    128,  -FLT_MAX,    FLT_MAX},
      {kI32,  "i32",  "I32",  Class::kSignedInteger,   kI32, 4,   31,    31,   INT32_MIN,   INT32_MAX},
      {kF64,  "f64",  "F64",  Class::kFloat,           kF64, 8,   53,    1024, -DBL_MAX,    DBL_MAX},
      {kI64,  "i64",  "I64",  Class::kSignedInteger,   kI64, 8,   63,    63,   INT64_MIN,   INT64_MAX},
      {kF16,  "f16",  "F16",  Class::kFloat,           kF32, 2,   11,    16,   -65504,      65504},
      {kBf16, "bf16", "BF16", Class::kFloat,           kF32, 2,   8,     128,  -0x1.fep127, 0x1.fep127},
      {kI8,   "i8",   "I8",   Class::kSignedInteger,   kI32, 1,   7,     7,    INT8_MIN,    INT8_MAX},
      {kU8,   "u8",   "U8",   Class::kUnsignedInteger, kI32, 1,   8,     8,    0,           UINT8_MAX},
      {kBool, "bool", "BOOL", Class::kBool,            kI32, 1,   1,     1,    0,           1},
  });
  // clang-format on
}();

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

/// "f32" or "bool", as in graph files.
constexpr const char* name_of(DType dtype) { return traits_of(dtype).name; }
constexpr int64_t size_of(DType dtype) { return traits_of(dtype).size; }
constexpr bool is_float(DType dtype) { return traits_of(dtype).type_class == DTypeClass::kFloat; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::kBool; }
constexpr DType widened(DType dtype) { return traits_of(dtype).wide; }
constexpr bool is_narrow(DType dtype) { return widened(dtype) != dtype; }

/// The type that name_of calls `name`, if there is one.
std::optional<DType> dtype_named(std::string_view name);

/// "an f32" or "a u8", for messages.
std::string with_article(DType dtype);
/// "f32, i32, ...", for messages.
std::string dtype_names();
/// The shortest text that reads back as exactly `value`, as an element of `dtype`.
std::string exact_text(Exact value, DType dtype);

/// The C++ type that stores a DType.
template <DType kDType>
using StoredAs =
    std::tuple_element_t<static_cast<size_t>(kDType),
                         std::tuple<float, int32_t, double, int64_t, Float16, BFloat16, int8_t, uint8_t, bool>>;

/// Calls `visitor` with a zero of the C++ type that stores `dtype`, and returns what it returns:
///
///     visit_dtype(dtype, [&]<typename T>(T) { std::fill_n(static_cast<T*>(data), count, T{1}); });
template <size_t kRow = 0, typename Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  if constexpr (kRow + 1 < kDTypes.size()) {
    if (dtype != kDTypes[kRow].dtype) return visit_dtype<kRow + 1>(dtype, visitor);
  }
  return visitor(StoredAs<kDTypes[kRow].dtype>{});
}

/// The inverse of visit_dtype: the type that T stores, if there is one.
template <typename T>
constexpr std::optional<DType> dtype_stored_as() {
  for (const DTypeTraits& row : kDTypes) {
    if (visit_dtype(row.dtype, []<typename Stored>(Stored) { return std::same_as<Stored, T>; })) return row.dtype;
  }
  return std::nullopt;
}

/// The C++ types of tensor elements, which StoredAs lists.
template <typename T>
concept Element = (dtype_stored_as<T>().has_value());

template <Element T>
inline constexpr DType kDTypeOf = *dtype_stored_as<T>();

/// The number of adjacent weights of i8 that share a scale, where a kernel reads them as they are stored.
inline constexpr int64_t kScaledBlock = 32;

}  // namespace lazuli
