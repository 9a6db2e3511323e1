// ONNX's element types, and the types of the graph that stand for them.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/tensor/dtype.h"

namespace lazuli::onnx_import {

enum class Type : uint8_t {
  kFloat,
  kFloat16,
  kBfloat16,
  kDouble,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64
};

struct TypeTraits {
  /// The graph's type for inputs, weights and outputs.
  DType stored;
  /// Its type between operators. So floats of 16 bits are computed in f32, and only a cast rounds them.
  DType computed;
  /// For integers, the range. A uint64 has only the part that an i64 holds.
  int64_t lowest = 0;
  int64_t highest = 0;
};

/// In the order of Type.
inline constexpr auto kTypes = std::to_array<TypeTraits>({
    {DType::kF32, DType::kF32},
    {DType::kF16, DType::kF32},
    {DType::kBf16, DType::kF32},
    {DType::kF64, DType::kF64},
    {DType::kBool, DType::kI32, 0, 1},
    {DType::kI8, DType::kI8, INT8_MIN, INT8_MAX},
    {DType::kI32, DType::kI32, INT16_MIN, INT16_MAX},
    {DType::kI32, DType::kI32, INT32_MIN, INT32_MAX},
    {DType::kI64, DType::kI64, INT64_MIN, INT64_MAX},
    {DType::kU8, DType::kU8, 0, UINT8_MAX},
    {DType::kI32, DType::kI32, 0, UINT16_MAX},
    {DType::kI64, DType::kI64, 0, UINT32_MAX},
    {DType::kI64, DType::kI64, 0, INT64_MAX},
});

constexpr const TypeTraits& traits_of(Type type) { return kTypes[static_cast<size_t>(type)]; }
constexpr DType dtype_of(Type type) { return traits_of(type).computed; }
constexpr DType stored_dtype_of(Type type) { return traits_of(type).stored; }
constexpr bool is_float_type(Type type) { return is_float(dtype_of(type)); }
constexpr bool is_16_bit_float(Type type) { return is_float_type(type) && is_narrow(stored_dtype_of(type)); }

}  // namespace lazuli::onnx_import
