// The loops that the vector interpreter's instructions run. There is one template, `loop`, and an instance of it for
// each LoopKind: an operation or a fused pair, a type, and a choice of the sources that are repeated along a row.
//
// A row that is not a whole number of vectors ends with a vector that overlaps the one before it. So no loop needs a
// mask or a scalar tail, and nothing is read or written past the end of a row.
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "lazuli/backends/cpu/simd/primitives.h"
#include "lazuli/device/kernel/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE auto ints(Vector bits) { return hn::BitCast(kInts, bits); }

/// The i32 1 in the lanes of `mask`, and 0 in the others.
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

/// Applies a scalar function of two T to each lane, for the operations that have no vector form here.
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

HWY_INLINE Vector power_by_library(Vector x, Vector y) {
  return lane_by_lane<float>(x, y, [](float base, float exponent) { return std::pow(base, exponent); });
}

/// The C library takes the lanes whose base or result is not finite, and vectors that hold only two doubles.
HWY_INLINE Vector power(Vector x, Vector y) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const Vector size = power_of_magnitude(x, y);
  const auto is_whole = [](Vector value) HWY_ATTR { return hn::Eq(round_to_even(value), value); };
  const auto is_odd = hn::AndNot(is_whole(hn::Mul(y, splat(0.5))), is_whole(y));
  const Vector result = hn::IfThenElse(is_odd, hn::CopySignToAbs(size, x), size);
  const auto is_real = hn::Or(hn::Ge(x, splat(0)), is_whole(y));
  const auto is_finite = hn::And(is_real, hn::And(hn::IsFinite(x), hn::IsFinite(size)));
  if (HWY_LIKELY(hn::AllTrue(kFloats, is_finite))) return result;
  return hn::IfThenElse(is_finite, result, power_by_library(x, y));
#else
  return power_by_library(x, y);
#endif
}

/// Applies an opcode to lanes that hold i32. Sums and products are unsigned, so that they wrap around.
template <Opcode kOpcode>
HWY_INLINE auto compute_on_ints(Vector a, [[maybe_unused]] Vector b) {
  const hn::RebindToUnsigned<Floats> wrapping;
  [[maybe_unused]] const auto x = hn::BitCast(wrapping, a);
  [[maybe_unused]] const auto y = hn::BitCast(wrapping, b);
  if constexpr (kOpcode == Opcode::kCast) return hn::ConvertTo(kFloats, ints(a));
  if constexpr (kOpcode == Opcode::kAdd) return hn::BitCast(kFloats, hn::Add(x, y));
  if constexpr (kOpcode == Opcode::kSub) return hn::BitCast(kFloats, hn::Sub(x, y));
  if constexpr (kOpcode == Opcode::kMul) return hn::BitCast(kFloats, hn::Mul(x, y));
  if constexpr (kOpcode == Opcode::kDiv || kOpcode == Opcode::kRemainder) {
    return lane_by_lane<int32_t>(a, b, [](int32_t p, int32_t q) { return compute_on_integers(kOpcode, p, q); });
  }
  if constexpr (kOpcode == Opcode::kMin) return hn::BitCast(kFloats, hn::Min(ints(a), ints(b)));
  if constexpr (kOpcode == Opcode::kMax) return hn::BitCast(kFloats, hn::Max(ints(a), ints(b)));
  if constexpr (compares(kOpcode)) return truth(compare<kOpcode>(ints(a), ints(b)));
  if constexpr (kOpcode == Opcode::kAnd) return hn::And(a, b);
  if constexpr (kOpcode == Opcode::kOr) return hn::Or(a, b);
  if constexpr (kOpcode == Opcode::kXor) return hn::Xor(a, b);
  if constexpr (kOpcode == Opcode::kShiftRight) return hn::BitCast(kFloats, x >> hn::And(y, hn::Set(wrapping, 31)));
}

/// As LZ_CAST. The instruction sets differ on NaN and on overflow, so the conversion itself is given neither.
HWY_INLINE Vector to_ints(Vector x) {
  const Vector highest_that_fits = splat(0x1.fffffep30F);
  const Vector without_nan = hn::IfThenZeroElse(hn::IsNaN(x), x);
  const Vector bounded = hn::Min(hn::Max(without_nan, splat(-0x1p31F)), highest_that_fits);
  const Vector truncated = hn::BitCast(kFloats, hn::ConvertTo(kInts, bounded));

  // No float is INT32_MAX, so clamping cannot give it.
  const Vector saturated = hn::BitCast(kFloats, hn::Set(kInts, INT32_MAX));
  return hn::IfThenElse(hn::Gt(x, highest_that_fits), saturated, truncated);
}

/// The i32 of x, clamped to the range of a narrow type of integers. NaN gives the lowest.
template <DType kDType>
HWY_INLINE Vector saturate(Vector x) {
  constexpr auto kLowest = static_cast<float>(std::numeric_limits<StoredAs<kDType>>::lowest());
  constexpr auto kHighest = static_cast<float>(std::numeric_limits<StoredAs<kDType>>::max());
  const Vector clamped = hn::IfThenElse(hn::Gt(x, splat(kLowest)), hn::Min(x, splat(kHighest)), splat(kLowest));
  return hn::BitCast(kFloats, hn::ConvertTo(kInts, clamped));
}

/// Applies an opcode to lanes that hold f32. Here and in compute_on_ints the return type is deduced, so that a loop for
/// an opcode without a line does not compile.
template <Opcode kOpcode>
HWY_INLINE auto compute(Vector a, [[maybe_unused]] Vector b, [[maybe_unused]] Vector c) {
  if constexpr (kOpcode == Opcode::kFloor) return round_down(a);
  if constexpr (kOpcode == Opcode::kCast) return to_ints(a);
  if constexpr (kOpcode == Opcode::kSin || kOpcode == Opcode::kCos) return sinusoid < kOpcode == Opcode::kCos > (a);
  if constexpr (kOpcode == Opcode::kPow) return power(a, b);
  if constexpr (kOpcode == Opcode::kRemainder)
    return lane_by_lane<float>(a, b, [](float x, float y) { return std::fmod(x, y); });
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

/// The sources of a loop along one row. Those that are repeated are held in vector registers.
template <LoopKind kKind>
class Row {
 public:
  HWY_INLINE Row(const std::array<Source, kMaxLoopSources>& sources, int64_t row) {
#pragma GCC unroll 4
    for (int i = 0; i < kSources; ++i) {
      starts_[i] = sources[i].data + row * sources[i].row_stride;
      if (is_repeated(i)) repeated_[i] = splat(*starts_[i]);
    }
  }

  /// The vector of results that starts at column `i`.
  HWY_INLINE Vector result_at(int64_t i) const {
    if constexpr (kKind.idiom == Idiom::kQuantize) {
      return saturate<kKind.dtype>(hn::Add(round_to_even(hn::Div(at<0>(i), at<1>(i))), at<2>(i)));
    } else if constexpr (kKind.idiom == Idiom::kHardSwish) {
      const Vector ramp = hn::Add(hn::Mul(at<0>(i), at<1>(i)), at<2>(i));
      return hn::Mul(at<0>(i), at_most(maximum(ramp, splat(0)), splat(1)));
    } else if constexpr (kKind.idiom != Idiom::kNone) {
      const Vector gate = logistic(at<0>(i));
      return kKind.idiom == Idiom::kLogistic ? gate : hn::Mul(at<1>(i), gate);
    } else if constexpr (kKind.opcode == Opcode::kWhere && kKind.is_pair()) {
      // The comparison's mask goes straight to the select, without becoming 0 and 1.
      if constexpr (is_integer(kKind.dtype)) {
        return choose(compare<kKind.inner>(ints(at<0>(i)), ints(at<1>(i))), at<2>(i), at<3>(i));
      } else {
        return choose(compare<kKind.inner>(at<0>(i), at<1>(i)), at<2>(i), at<3>(i));
      }
    } else if constexpr (kKind.is_pair() && is_integer(kKind.dtype)) {
      return compute_on_ints<kKind.opcode>(compute_on_ints<kKind.inner>(at<0>(i), at<1>(i)), at<2>(i));
    } else if constexpr (kKind.is_pair()) {
      return compute<kKind.opcode>(compute<kKind.inner>(at<0>(i), at<1>(i), splat(0)), at<2>(i), splat(0));
    } else if constexpr (is_narrow(kKind.dtype)) {
      return rounded_to<StoredAs<kKind.dtype>>(at<0>(i));
    } else if constexpr (is_integer(kKind.dtype)) {
      return compute_on_ints<kKind.opcode>(at<0>(i), at<1>(i));
    } else {
      return compute<kKind.opcode>(at<0>(i), at<1>(i), at<2>(i));
    }
  }

 private:
  static constexpr int kSources = kKind.count_sources();
  static constexpr bool is_repeated(int source) { return kKind.repeats(source); }

  template <int kSource>
  HWY_INLINE Vector at([[maybe_unused]] int64_t i) const {
    if constexpr (kSource >= kSources) {
      return splat(0);
    } else {
      return is_repeated(kSource) ? repeated_[kSource] : load(starts_[kSource] + i);
    }
  }

  std::array<const float*, kMaxLoopSources> starts_;
  std::array<Vector, kMaxLoopSources> repeated_;
};

template <LoopKind kKind>
void loop(const LoopArguments& arguments) {
  const int64_t columns = arguments.columns;
  constexpr int64_t kBlock = 4 * kLanes;
  for (int64_t index = 0; index < arguments.rows; ++index) {
    const Row<kKind> row(arguments.sources, index);
    float* const out = arguments.out + index * arguments.out_row_stride;

    // The overlapping vector is computed first, since `out` may be a source, and the loop would overwrite its start.
    const bool is_ragged = (columns & (kLanes - 1)) != 0;
    const Vector last = is_ragged ? row.result_at(columns - kLanes) : splat(0);

    int64_t i = 0;
    for (; i + kBlock <= columns; i += kBlock) {
      if constexpr (is_slow_function(kKind.opcode)) {
        for (int64_t line = 0; line < kBlock; line += kMaxLanes) {
          __builtin_prefetch(arguments.prefetched[0] + index * columns + i + line);
          __builtin_prefetch(arguments.prefetched[1] + index * columns + i + line);
        }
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

/// Turns `repeated` into a template argument, by trying each mask from kRepeated on. Masks that repeat all sources of
/// the first operation get no instance, since the bytecode computes such a value only once for each row.
template <LoopKind kKind, unsigned kRepeated = 0>
ElementwiseLoop instance_for(unsigned repeated) {
  constexpr unsigned kFirstOperands = (1U << arity_of(kKind.is_pair() ? kKind.inner : kKind.opcode)) - 1;
  if constexpr (kRepeated >= 1U << kKind.count_sources()) {
    return nullptr;
  } else {
    if constexpr ((kRepeated & kFirstOperands) != kFirstOperands) {
      if (repeated == kRepeated) return loop<LoopKind{kKind.opcode, kKind.dtype, kKind.inner, kRepeated, kKind.idiom}>;
    }
    return instance_for<kKind, kRepeated + 1>(repeated);
  }
}

/// The operations that are fused in pairs, as {outer, type, inner}, and the idioms. Each costs code for all of its
/// masks.
constexpr auto kFusedLoops = [] {
  using enum Opcode;
  using enum DType;
  // clang-format off
  return std::to_array<LoopKind>({
      {kMul, kF32, kAdd},          // (a + b) * c
      {kMul, kF32, kSub},          // (a - b) * c
      {kSub, kF32, kSub},          // a - b - c
      {kExp, kF32, kSub},          // exp(a - b)
      {kAdd, kF32, kMul},          // a * b + c
      {kSub, kF32, kMul},          // a * b - c
      {kMul, kF32, kMul},          // a * b * c
      {kErf, kF32, kMul},          // erf(a * b)
      {kErf, kF32, kDiv},          // erf(a / b)
      {kCast, kI32, kSub},         // float(a - b)
      {kMin, kF32, kMax},          // min(max(a, b), c)
      {kWhere, kF32, kLess},       // where(a < b, c, d)
      {kWhere, kF32, kLessEqual},  // where(a <= b, c, d)
      {kWhere, kF32, kEqual},      // where(a == b, c, d)
      {kWhere, kI32, kEqual},
      {.opcode = kExp, .idiom = Idiom::kLogistic},
      {.opcode = kExp, .idiom = Idiom::kGatedLogistic},
      {.opcode = kMul, .idiom = Idiom::kHardSwish},
      {.opcode = kDiv, .dtype = kI8, .idiom = Idiom::kQuantize},
      {.opcode = kDiv, .dtype = kU8, .idiom = Idiom::kQuantize},
  });
  // clang-format on
}();

/// Whether the table of opcodes asks for a loop of its own. A select only moves bits, so one serves both types.
constexpr bool needs_loop(Opcode opcode, DType dtype) {
  if (opcode == Opcode::kWhere) return dtype == DType::kF32;
  return takes_operands_of(opcode, dtype) && !reduces_row(opcode);
}

/// Every loop that is compiled, apart from its masks: each opcode on each of the two types of a lane, the cast to each
/// narrow type, and the pairs.
constexpr auto kLoopKinds = [] {
  std::array<LoopKind, 2 * kOpcodes.size() + kDTypes.size() + kFusedLoops.size()> kinds{};
  size_t count = 0;
  for (const DType dtype : {DType::kF32, DType::kI32}) {
    for (const OpcodeTraits& row : kOpcodes) {
      if (needs_loop(row.opcode, dtype)) kinds[count++] = {row.opcode, dtype};
    }
  }
  for (const DTypeTraits& row : kDTypes) {
    if (is_narrow(row.dtype)) kinds[count++] = {Opcode::kCast, row.dtype};
  }
  for (const LoopKind& fused : kFusedLoops) kinds[count++] = fused;
  return std::pair(kinds, count);
}();

/// For each of those, the function that chooses among its masks.
constexpr auto kLoopFinders = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{&instance_for<kLoopKinds.first[kIndices]>...};
}(std::make_index_sequence<kLoopKinds.second>());

ElementwiseLoop elementwise(LoopKind kind) {
  if (kind.opcode == Opcode::kWhere && !kind.is_pair()) kind.dtype = DType::kF32;
  for (size_t i = 0; i < kLoopFinders.size(); ++i) {
    const LoopKind& compiled = kLoopKinds.first[i];
    const bool matches = compiled.opcode == kind.opcode && compiled.dtype == kind.dtype &&
                         compiled.inner == kind.inner && compiled.idiom == kind.idiom;
    if (matches) return kLoopFinders[i](kind.repeated);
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
