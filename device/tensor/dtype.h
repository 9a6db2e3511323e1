// The table of element types. Code that depends on a property of a type reads it here. Code that depends on the type
// itself uses visit_dtype, or a switch without a default, so that the compiler points at it when a type is added.
#pragma once

#include <array>
#include <cfloat>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli {

/// kI32 tensors hold indices, where -1 means absent, and the 0 and 1 of comparisons.
enum class DType : uint8_t { kF32, kI32, kF64 };

enum class DTypeClass : uint8_t { kFloat, kSignedInteger };

struct DTypeTraits {
  DType dtype;
  /// As graph files and messages spell it.
  const char* name;
  /// As the header of a safetensors file spells it. NumPy's spelling follows from the class and the size.
  const char* safetensors_name;
  DTypeClass type_class;
  /// In bytes.
  int64_t size;
  /// The binary digits of a float's significand, its leading one included, or of an integer without its sign.
  int digits;
  /// No finite value has a magnitude above 2 to this power.
  int max_exponent;
  /// The range of the finite values.
  double lowest;
  double highest;
};

/// A row for each DType, in the order of the enum.
// clang-format off
inline constexpr auto kDTypes = std::to_array<DTypeTraits>({
    // dtype      name   file   class                       size digits max_exponent lowest     highest
    {DType::kF32, "f32", "F32", DTypeClass::kFloat,         4,   24,    128,         -FLT_MAX,  FLT_MAX},
    {DType::kI32, "i32", "I32", DTypeClass::kSignedInteger, 4,   31,    31,          INT32_MIN, INT32_MAX},
    {DType::kF64, "f64", "F64", DTypeClass::kFloat,         8,   53,    1024,        -DBL_MAX,  DBL_MAX},
});
// clang-format on

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

/// "f32", "i32" or "f64", as in graph files.
constexpr const char* name_of(DType dtype) { return traits_of(dtype).name; }
constexpr int64_t size_of(DType dtype) { return traits_of(dtype).size; }
constexpr bool is_float(DType dtype) { return traits_of(dtype).type_class == DTypeClass::kFloat; }
constexpr bool is_integer(DType dtype) { return traits_of(dtype).type_class == DTypeClass::kSignedInteger; }

/// The type that name_of calls `name`, if there is one.
std::optional<DType> dtype_named(std::string_view name);

/// The shortest text that reads back as exactly `value`, as an element of `dtype`.
std::string exact_text(double value, DType dtype);

/// Calls `visitor` with a zero of the C++ type that stores `dtype`, and returns what it returns:
///
///     visit_dtype(dtype, [&]<typename T>(T) { std::fill_n(static_cast<T*>(data), count, T{1}); });
template <typename Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::kF32: return visitor(float{});
    case DType::kI32: return visitor(int32_t{});
    case DType::kF64: return visitor(double{});
  }
  // clang-format on
  __builtin_unreachable();
}

/// The inverse of visit_dtype: the type that T stores, if there is one.
template <typename T>
constexpr std::optional<DType> dtype_stored_as() {
  for (const DTypeTraits& row : kDTypes) {
    if (visit_dtype(row.dtype, []<typename Stored>(Stored) { return std::same_as<Stored, T>; })) return row.dtype;
  }
  return std::nullopt;
}

/// The C++ types of tensor elements: float, int32_t and double.
template <typename T>
concept Element = (dtype_stored_as<T>().has_value());

template <Element T>
inline constexpr DType kDTypeOf = *dtype_stored_as<T>();

}  // namespace lazuli
