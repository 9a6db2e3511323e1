#pragma once

#include <cstddef>
#include <cstdint>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {

/// Cuts a block of scratch memory into arrays, each of which starts a cache line. Without memory it only measures, so
/// one function can both lay out a block and say how large it has to be.
class ScratchLayout {
 public:
  ScratchLayout() = default;
  explicit ScratchLayout(std::byte* memory) : memory_(memory) {}

  template <typename T>
  T* take(int64_t count) {
    T* const array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes_);
    bytes_ += round_up(count * int64_t{sizeof(T)}, kAlignment);
    return array;
  }

  int64_t bytes() const { return bytes_; }

 private:
  std::byte* memory_ = nullptr;
  int64_t bytes_ = 0;
};

/// The size of the arrays that `Scratch(layout, arguments...)` takes.
template <typename Scratch, typename... Arguments>
int64_t bytes_of(const Arguments&... arguments) {
  ScratchLayout layout;
  [[maybe_unused]] const Scratch scratch(layout, arguments...);
  return layout.bytes();
}

}  // namespace lazuli::cpu
