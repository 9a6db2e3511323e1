#pragma once

#include <cstring>

namespace lazuli {

/// `*from`, at any address. The tensors of a mapped file may start at any byte.
template <typename T>
[[gnu::always_inline]] inline T load_unaligned(const T* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const void*>(from), sizeof value);
  return value;
}

}  // namespace lazuli
