// Converting between narrow elements in memory and the lanes that hold them, which are f32 or the bits of an i32.
// This header is read once for each instruction set, hence the guard that toggles.
#if defined(LAZULI_NARROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZULI_NARROW_INL_H_
#undef LAZULI_NARROW_INL_H_
#else
#define LAZULI_NARROW_INL_H_
#endif

#include <algorithm>
#include <array>
#include <concepts>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

/// Highway's emulation for the other targets loses infinities and NaN, and does not round.
constexpr bool kConvertsF16 =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON);

/// The integers in which Highway moves elements of type T.
template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<std::same_as<T, int8_t>, int8_t, uint8_t>>;

template <typename T>
HWY_INLINE Vector load_widened(const T* from) {
  if constexpr (std::same_as<T, Float16> && kConvertsF16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::same_as<T, Float16>) {
    std::array<float, kLanes> lanes;
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = load_unaligned(from + lane);
    return load(lanes.data());
  } else {
    const auto bits = hn::LoadU(hn::Rebind<BitsOf<T>, Floats>(), reinterpret_cast<const BitsOf<T>*>(from));
    return hn::BitCast(kFloats, hn::ShiftLeft<std::same_as<T, BFloat16> ? 16 : 0>(hn::PromoteTo(kInts, bits)));
  }
}

/// The lanes of the nearest values that T has, as LZ_CAST finds them.
template <typename T>
HWY_INLINE Vector rounded_to(Vector x) {
  const auto bits = hn::BitCast(kInts, x);
  if constexpr (std::same_as<T, Float16> && kConvertsF16) {
    return hn::PromoteTo(kFloats, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), x));
  } else if constexpr (std::same_as<T, Float16>) {
    std::array<float, kLanes> lanes;
    store(x, lanes.data());
    for (float& lane : lanes) lane = Float16(lane);
    return load(lanes.data());
  } else if constexpr (std::same_as<T, BFloat16>) {
    // As BFloat16's constructor does it.
    const hn::RebindToUnsigned<Floats> words;
    const auto all = hn::BitCast(words, x);
    const auto last_digit = hn::And(hn::ShiftRight<16>(all), hn::Set(words, 1));
    const auto rounded = hn::Add(all, hn::Add(last_digit, hn::Set(words, 0x7fff)));
    const auto chosen =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), hn::Or(all, hn::Set(words, 0x400000)), rounded);
    return hn::BitCast(kFloats, hn::And(chosen, hn::Set(words, 0xffff0000)));
  } else if constexpr (std::same_as<T, int8_t>) {
    return hn::BitCast(kFloats, hn::ShiftRight<24>(hn::ShiftLeft<24>(bits)));
  } else if constexpr (std::same_as<T, uint8_t>) {
    return hn::BitCast(kFloats, hn::And(bits, hn::Set(kInts, 0xff)));
  } else {
    return hn::BitCast(kFloats, hn::IfThenZeroElse(hn::Eq(bits, hn::Zero(kInts)), hn::Set(kInts, 1)));
  }
}

/// It rounds as rounded_to does.
template <typename T>
HWY_INLINE void store_narrowed(Vector x, T* to) {
  if constexpr (std::same_as<T, Float16> && kConvertsF16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    hn::StoreU(hn::DemoteTo(halves, x), halves, reinterpret_cast<hwy::float16_t*>(to));
  } else if constexpr (std::same_as<T, Float16>) {
    std::array<float, kLanes> lanes;
    store(x, lanes.data());
    std::ranges::transform(lanes, to, [](float lane) { return Float16(lane); });
  } else {
    const hn::Rebind<BitsOf<T>, Floats> narrow;
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded_to<T>(x));
    const auto value = hn::BitCast(kInts, hn::ShiftRight<std::same_as<T, BFloat16> ? 16 : 0>(bits));
    hn::StoreU(hn::DemoteTo(narrow, value), narrow, reinterpret_cast<BitsOf<T>*>(to));
  }
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
