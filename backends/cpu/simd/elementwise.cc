// Elementwise loops, for one operation or a pair of them. A row that is not a whole number of vectors ends with a
// vector that overlaps the one before, so nothing is read or written past its end.
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE auto ints(Vector bits) { return hn::BitCast(kInts, bits); }
HWY_INLINE Vector truth(hn::Mask<decltype(kInts)> mask) {
  return hn::BitCast(kFloats, hn::IfThenElseZero(mask, hn::Set(kInts, 1)));
}

HWY_INLINE Vector choose(hn::Mask<decltype(kInts)> mask, Vector then, Vector otherwise) {
  return hn::IfThenElse(hn::RebindMask(kFloats, mask), then, otherwise);
}

template <Opcode kOpcode, typename V>
HWY_INLINE auto compare(V a, V b) {
  if constexpr (kOpcode == Opcode::kLess) return hn::RebindMask(kInts, hn::Lt(a, b));
  if constexpr (kOpcode == Opcode::kEqual) return hn::RebindMask(kInts, hn::Eq(a, b));
  if constexpr (kOpcode == Opcode::kLessEqual && std::same_as<V, Vector>) return hn::RebindMask(kInts, hn::Le(a, b));
  if constexpr (kOpcode == Opcode::kLessEqual && !std::same_as<V, Vector>) return hn::Not(hn::Lt(b, a));
}

/// For what has no vector form here.
template <typename T, typename Function>
HWY_INLINE Vector lane_by_lane(Vector a, Vector b, Function function) {
  const hn::Rebind<T, Floats> tag;
  std::array<T, kLanes> first;
  std::array<T, kLanes> second;
  hn::StoreU(hn::BitCast(tag, a), tag, first.data());
  hn::StoreU(hn::BitCast(tag, b), tag, second.data());
  for (int64_t lane = 0; lane < kLanes; ++lane) first[lane] = function(first[lane], second[lane]);
  return hn::BitCast(kFloats, hn::LoadU(tag, first.data()));
}

template <Opcode kOpcode>
HWY_INLINE Vector compute_on_ints(Vector a, [[maybe_unused]] Vector b) {
  const hn::RebindToUnsigned<Floats> wrapping;
  [[maybe_unused]] const auto x = hn::BitCast(wrapping, a);
  [[maybe_unused]] const auto y = hn::BitCast(wrapping, b);
  if constexpr (kOpcode == Opcode::kCast) return hn::ConvertTo(kFloats, ints(a));
  if constexpr (kOpcode == Opcode::kAdd) return hn::BitCast(kFloats, hn::Add(x, y));
  if constexpr (kOpcode == Opcode::kSub) return hn::BitCast(kFloats, hn::Sub(x, y));
  if constexpr (kOpcode == Opcode::kMul) return hn::BitCast(kFloats, hn::Mul(x, y));
  if constexpr (kOpcode == Opcode::kDiv) {
    return lane_by_lane<int32_t>(a, b, [](int64_t p, int64_t q) { return static_cast<int32_t>(q == 0 ? 0 : p / q); });
  }
  if constexpr (kOpcode == Opcode::kMin) return hn::BitCast(kFloats, hn::Min(ints(a), ints(b)));
  if constexpr (kOpcode == Opcode::kMax) return hn::BitCast(kFloats, hn::Max(ints(a), ints(b)));
  if constexpr (compares(kOpcode)) return truth(compare<kOpcode>(ints(a), ints(b)));
  if constexpr (kOpcode == Opcode::kAnd) return hn::And(a, b);
  if constexpr (kOpcode == Opcode::kOr) return hn::Or(a, b);
  if constexpr (kOpcode == Opcode::kXor) return hn::Xor(a, b);
  if constexpr (kOpcode == Opcode::kShiftRight) return hn::BitCast(kFloats, x >> hn::And(y, hn::Set(wrapping, 31)));
}

HWY_INLINE Vector to_ints(Vector x) {
  const Vector bounded = hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(x), x), splat(-0x1p31F)), splat(0x1.fffffep30F));
  const Vector largest = hn::BitCast(kFloats, hn::Set(kInts, INT32_MAX));
  return hn::IfThenElse(hn::Gt(x, splat(0x1.fffffep30F)), largest, hn::BitCast(kFloats, hn::ConvertTo(kInts, bounded)));
}

template <Opcode kOpcode>
HWY_INLINE Vector compute(Vector a, [[maybe_unused]] Vector b, [[maybe_unused]] Vector c) {
  if constexpr (kOpcode == Opcode::kFloor) return round_down(a);
  if constexpr (kOpcode == Opcode::kCast) return to_ints(a);
  if constexpr (kOpcode == Opcode::kSin) return lane_by_lane<float>(a, a, [](float x, float) { return std::sin(x); });
  if constexpr (kOpcode == Opcode::kCos) return lane_by_lane<float>(a, a, [](float x, float) { return std::cos(x); });
  if constexpr (kOpcode == Opcode::kPow)
    return lane_by_lane<float>(a, b, [](float x, float y) { return std::pow(x, y); });
  if constexpr (kOpcode == Opcode::kNeg) return hn::Neg(a);
  if constexpr (kOpcode == Opcode::kAbs) return hn::Abs(a);
  if constexpr (kOpcode == Opcode::kExp) return exponential(a);
  if constexpr (kOpcode == Opcode::kLog) return logarithm(a);
  if constexpr (kOpcode == Opcode::kSqrt) return hn::Sqrt(a);
  if constexpr (kOpcode == Opcode::kTanh) return hyperbolic_tangent(a);
  if constexpr (kOpcode == Opcode::kErf) return error_function(a);
  if constexpr (kOpcode == Opcode::kRound) return round_to_even(a);
  if constexpr (kOpcode == Opcode::kAdd) return hn::Add(a, b);
  if constexpr (kOpcode == Opcode::kSub) return hn::Sub(a, b);
  if constexpr (kOpcode == Opcode::kMul) return hn::Mul(a, b);
  if constexpr (kOpcode == Opcode::kDiv) return hn::Div(a, b);
  if constexpr (kOpcode == Opcode::kMin) return minimum(a, b);
  if constexpr (kOpcode == Opcode::kMax) return maximum(a, b);
  if constexpr (compares(kOpcode)) return truth(compare<kOpcode>(a, b));
  if constexpr (kOpcode == Opcode::kWhere) return choose(hn::Eq(ints(a), hn::Zero(kInts)), c, b);
}

constexpr bool is_pair(LoopKind kind) { return kind.inner != Opcode::kLoad; }

/// The sources of a loop, along one row.
template <LoopKind kKind>
class Row {
 public:
  HWY_INLINE Row(const std::array<Source, 4>& sources, int64_t row) {
#pragma GCC unroll 4
    for (int i = 0; i < kSources; ++i) {
      starts_[i] = sources[i].data + row * sources[i].row_stride;
      if (is_repeated(i)) repeated_[i] = splat(*starts_[i]);
    }
  }

  HWY_INLINE Vector result_at(int64_t i) const {
    if constexpr (kKind.opcode == Opcode::kWhere && is_pair(kKind)) {
      if constexpr (kKind.dtype == DType::kI32) {
        return choose(compare<kKind.inner>(ints(at<0>(i)), ints(at<1>(i))), at<2>(i), at<3>(i));
      } else {
        return choose(compare<kKind.inner>(at<0>(i), at<1>(i)), at<2>(i), at<3>(i));
      }
    } else if constexpr (is_pair(kKind)) {
      return compute<kKind.opcode>(compute<kKind.inner>(at<0>(i), at<1>(i), splat(0)), at<2>(i), splat(0));
    } else if constexpr (kKind.dtype == DType::kI32) {
      return compute_on_ints<kKind.opcode>(at<0>(i), at<1>(i));
    } else {
      return compute<kKind.opcode>(at<0>(i), at<1>(i), at<2>(i));
    }
  }

 private:
  static constexpr int kSources = count_sources(kKind);
  static constexpr bool is_repeated(int source) { return (kKind.repeated >> source & 1) != 0; }

  template <int kSource>
  HWY_INLINE Vector at([[maybe_unused]] int64_t i) const {
    if constexpr (kSource >= kSources) {
      return splat(0);
    } else {
      return is_repeated(kSource) ? repeated_[kSource] : load(starts_[kSource] + i);
    }
  }

  std::array<const float*, 4> starts_;
  std::array<Vector, 4> repeated_;
};

template <LoopKind kKind>
void loop(const LoopArguments& arguments) {
  const int64_t columns = arguments.columns;
  constexpr int64_t kBlock = 4 * kLanes;
  for (int64_t index = 0; index < arguments.rows; ++index) {
    const Row<kKind> row(arguments.sources, index);
    float* const out = arguments.out + index * arguments.out_row_stride;
    // The overlapping vector is computed first, while its sources are intact.
    const bool is_ragged = (columns & (kLanes - 1)) != 0;
    const Vector last = is_ragged ? row.result_at(columns - kLanes) : splat(0);
    int64_t i = 0;
    for (; i + kBlock <= columns; i += kBlock) {
      for (int64_t line = 0; is_function(kKind.opcode) && line < kBlock; line += kMaxLanes) {
        __builtin_prefetch(arguments.upcoming[0] + index * columns + i + line);
        __builtin_prefetch(arguments.upcoming[1] + index * columns + i + line);
      }
      const Vector a = row.result_at(i);
      const Vector b = row.result_at(i + kLanes);
      const Vector c = row.result_at(i + 2 * kLanes);
      const Vector d = row.result_at(i + 3 * kLanes);
      store(a, out + i);
      store(b, out + i + kLanes);
      store(c, out + i + 2 * kLanes);
      store(d, out + i + 3 * kLanes);
    }
#pragma GCC unroll 1
    for (; i + kLanes <= columns; i += kLanes) store(row.result_at(i), out + i);
    if (is_ragged) store(last, out + columns - kLanes);
  }
}

/// The loop of `kKind` with these sources repeated.
template <LoopKind kKind, unsigned kRepeated = 0>
ElementwiseLoop variant_of(unsigned repeated) {
  constexpr unsigned kFirstOperands = (1U << arity_of(is_pair(kKind) ? kKind.inner : kKind.opcode)) - 1;
  if constexpr (static_cast<int>(std::bit_width(kRepeated)) > count_sources(kKind)) {
    return nullptr;
  } else {
    if constexpr ((kRepeated & kFirstOperands) != kFirstOperands) {
      if (repeated == kRepeated) return loop<LoopKind{kKind.opcode, kKind.dtype, kKind.inner, kRepeated}>;
    }
    return variant_of<kKind, kRepeated + 1>(repeated);
  }
}

template <DType kDType, Opcode kInner, Opcode... kOpcodes>
ElementwiseLoop find_among(LoopKind kind) {
  ElementwiseLoop found = nullptr;
  if (kind.dtype != kDType || kind.inner != kInner) return found;
  ((found = kind.opcode == kOpcodes ? variant_of<LoopKind{kOpcodes, kDType, kInner}>(kind.repeated) : found), ...);
  return found;
}

ElementwiseLoop elementwise(LoopKind kind) {
  using enum Opcode;
  using enum DType;
  if (kind.opcode == kWhere && !is_pair(kind)) kind.dtype = kF32;  // It only moves bits.
  for (const auto find : {
           find_among<kF32, kLoad, kNeg, kAbs, kFloor, kRound, kCast, kSqrt, kExp, kLog, kSin, kCos, kTanh, kErf>,
           find_among<kF32, kLoad, kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kLess, kLessEqual, kEqual, kWhere>,
           find_among<kI32, kLoad, kCast, kAdd, kSub, kMul, kDiv, kMin, kMax, kLess, kLessEqual, kEqual>,
           find_among<kI32, kLoad, kAnd, kOr, kXor, kShiftRight>,
           find_among<kF32, kAdd, kMul>,
           find_among<kF32, kSub, kMul, kExp>,
           find_among<kF32, kMul, kAdd, kSub, kMul, kErf>,
           find_among<kF32, kMax, kMin>,
           find_among<kF32, kLess, kWhere>,
           find_among<kF32, kLessEqual, kWhere>,
           find_among<kF32, kEqual, kWhere>,
           find_among<kI32, kEqual, kWhere>,
       }) {
    if (const ElementwiseLoop found = find(kind)) return found;
  }
  return nullptr;
}

}  // namespace

void add_elementwise(Primitives* table) {
  table->instruction_set = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
  table->lanes = kLanes;
  table->elementwise = elementwise;
  table->add = elementwise({Opcode::kAdd});
  table->maximum = elementwise({Opcode::kMax});
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller elementwise_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_elementwise); }
}  // namespace lazuli::cpu
#endif
