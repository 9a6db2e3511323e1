#include "lazuli/device/tensor/element.h"

#include <cstring>

namespace lazuli {
namespace {

/// For a type `To` that holds all values of `From`. It is a plain loop, which the compiler vectorises.
template <typename From, typename To>
void convert_exactly(const void* from, void* to, int64_t count) {
  std::copy_n(static_cast<const From*>(from), count, static_cast<To*>(to));
}

template <typename To>
std::optional<int64_t> round_floats(const float* from, To* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = To(from[i]);
    if (std::isinf(float{to[i]}) && !std::isinf(from[i])) return i;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  if (count == 0) return std::nullopt;
  if (from_type == to_type) {
    std::memcpy(to, from, count * size_of(to_type));
    return std::nullopt;
  }

  // Images and weights come in bulk, so their conversions have loops of their own.
  if (to_type == DType::kF32 && is_narrow(from_type)) {
    visit_dtype(from_type, [&]<typename From>(From) { convert_exactly<From, float>(from, to, count); });
    return std::nullopt;
  }
  if (from_type == DType::kF32 && to_type == DType::kF16)
    return round_floats(static_cast<const float*>(from), static_cast<Float16*>(to), count);
  if (from_type == DType::kF32 && to_type == DType::kBf16)
    return round_floats(static_cast<const float*>(from), static_cast<BFloat16*>(to), count);

  for (int64_t i = 0; i < count; ++i) {
    const Exact value = read_element(from, from_type, i);
    if (!keeps_meaning(value, to_type)) return i;
    write_element(to, to_type, i, value);
  }
  return std::nullopt;
}

}  // namespace lazuli
