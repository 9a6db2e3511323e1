// Adding many terms to floats that are picked by index, without losing them to rounding.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lazuli::cpu {

/// A direct-mapped cache of sums in double. A float that gets 30,000 equal terms one by one ends up off by 3e-4. Here
/// its terms are collected in a slot, and it gets their sum at once: when another float needs the slot, or when the
/// cache is destroyed.
class PendingSums {
  struct Slot {
    float* target = nullptr;
    double sum = 0;
  };
  static constexpr int64_t kMaxSlots = 1 << 14;

 public:
  static constexpr int64_t kScratchBytes = kMaxSlots * int64_t{sizeof(Slot)};

  /// `scratch` has kScratchBytes. If there will be few `terms`, only a part of it is used, which is quicker to clear.
  PendingSums(std::byte* scratch, int64_t terms)
      : slots_(reinterpret_cast<Slot*>(scratch),
               std::bit_floor(static_cast<size_t>(std::clamp<int64_t>(terms, 1, kMaxSlots)))) {
    std::ranges::fill(slots_, Slot());
  }
  PendingSums(const PendingSums&) = delete;
  PendingSums& operator=(const PendingSums&) = delete;
  ~PendingSums() { std::ranges::for_each(slots_, flush); }

  /// Two floats share a slot if their distance is a multiple of the number of slots. That holds wherever their tensor
  /// lies in memory, so results are repeatable.
  void add(float* target, float term) {
    Slot& slot = slots_[reinterpret_cast<uintptr_t>(target) / sizeof(float) & (slots_.size() - 1)];
    if (slot.target != target) {
      flush(slot);
      slot = {target};
    }
    slot.sum += term;
  }

 private:
  static void flush(const Slot& slot) {
    if (slot.target != nullptr) *slot.target = static_cast<float>(*slot.target + slot.sum);
  }

  std::span<Slot> slots_;
};

}  // namespace lazuli::cpu
