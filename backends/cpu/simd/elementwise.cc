// Elementwise loops, row copies and row folds. A count that is not a whole number of vectors ends with a vector that
// overlaps the one before, so nothing is read or written past the end.
#include <algorithm>
#include <cmath>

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

template <Opcode kOpcode, typename V>
HWY_INLINE auto compare(V a, V b) {
  if constexpr (kOpcode == Opcode::kLess) return hn::RebindMask(kInts, hn::Lt(a, b));
  if constexpr (kOpcode == Opcode::kEqual) return hn::RebindMask(kInts, hn::Eq(a, b));
  if constexpr (kOpcode == Opcode::kLessEqual) return hn::RebindMask(kInts, hn::Or(hn::Lt(a, b), hn::Eq(a, b)));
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
  if constexpr (kOpcode == Opcode::kWhere) {
    return hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(ints(a), hn::Zero(kInts))), c, b);
  }
}

template <Opcode kOpcode, DType kDType>
HWY_INLINE Vector compute_at(int64_t i, Source a, Source b, [[maybe_unused]] Source c) {
  if constexpr (kDType == DType::kI32) {
    return compute_on_ints<kOpcode>(load(a.data + (i & a.mask)), load(b.data + (i & b.mask)));
  } else {
    return compute<kOpcode>(load(a.data + (i & a.mask)), load(b.data + (i & b.mask)), load(c.data + (i & c.mask)));
  }
}

constexpr bool is_cheap(Opcode opcode) {
  return arity_of(opcode) > 1 && opcode != Opcode::kPow && opcode != Opcode::kDiv;
}

template <Opcode kOpcode, DType kDType = DType::kF32>
void loop(float* out, int64_t count, const Source* sources) {
  const Source a = sources[0];
  const Source b = sources[std::min(1, arity_of(kOpcode) - 1)];
  const Source c = sources[arity_of(kOpcode) - 1];
  const int64_t end = count - kLanes;
  // The last vector is computed first, while its sources are intact.
  const Vector last = compute_at<kOpcode, kDType>(end, a, b, c);
  int64_t i = 0;
  if constexpr (is_cheap(kOpcode)) {
    // Four vectors share the loop's overhead, which is otherwise most of the work.
    constexpr int64_t kBlock = 4 * kLanes;
    const auto moved = [](Source source) { return Source{source.data + (kBlock & source.mask), source.mask}; };
    for (Source x = a, y = b, z = c; i + kBlock <= count; i += kBlock, x = moved(x), y = moved(y), z = moved(z)) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < kBlock; at += kLanes) store(compute_at<kOpcode, kDType>(at, x, y, z), out + i + at);
    }
  }
  for (; i < end; i += kLanes) store(compute_at<kOpcode, kDType>(i, a, b, c), out + i);
  store(last, out + end);
}

template <Opcode kOpcode>
ElementwiseLoop loop_for(DType dtype) {
  return dtype == DType::kI32 ? loop<kOpcode, DType::kI32> : loop<kOpcode>;
}

ElementwiseLoop elementwise(Opcode opcode, DType dtype) {
  // clang-format off
  switch (opcode) {
    case Opcode::kNeg: return loop<Opcode::kNeg>;
    case Opcode::kAbs: return loop<Opcode::kAbs>;
    case Opcode::kExp: return loop<Opcode::kExp>;
    case Opcode::kLog: return loop<Opcode::kLog>;
    case Opcode::kSin: return loop<Opcode::kSin>;
    case Opcode::kCos: return loop<Opcode::kCos>;
    case Opcode::kFloor: return loop<Opcode::kFloor>;
    case Opcode::kPow: return loop<Opcode::kPow>;
    case Opcode::kCast: return loop_for<Opcode::kCast>(dtype);
    case Opcode::kSqrt: return loop<Opcode::kSqrt>;
    case Opcode::kTanh: return loop<Opcode::kTanh>;
    case Opcode::kErf: return loop<Opcode::kErf>;
    case Opcode::kRound: return loop<Opcode::kRound>;
    case Opcode::kAdd: return loop_for<Opcode::kAdd>(dtype);
    case Opcode::kSub: return loop_for<Opcode::kSub>(dtype);
    case Opcode::kMul: return loop_for<Opcode::kMul>(dtype);
    case Opcode::kDiv: return loop_for<Opcode::kDiv>(dtype);
    case Opcode::kMin: return loop_for<Opcode::kMin>(dtype);
    case Opcode::kMax: return loop_for<Opcode::kMax>(dtype);
    case Opcode::kLess: return loop_for<Opcode::kLess>(dtype);
    case Opcode::kLessEqual: return loop_for<Opcode::kLessEqual>(dtype);
    case Opcode::kEqual: return loop_for<Opcode::kEqual>(dtype);
    case Opcode::kAnd: return loop<Opcode::kAnd, DType::kI32>;
    case Opcode::kOr: return loop<Opcode::kOr, DType::kI32>;
    case Opcode::kXor: return loop<Opcode::kXor, DType::kI32>;
    case Opcode::kShiftRight: return loop<Opcode::kShiftRight, DType::kI32>;
    case Opcode::kWhere: return loop<Opcode::kWhere>;
    default: return nullptr;
  }
  // clang-format on
}

void copy_rows(float* out, int64_t out_stride, const float* in, int64_t in_stride, int64_t rows, int64_t columns) {
  if (columns < kLanes) {
    for (int64_t i = 0; i < columns; ++i) {
      for (int64_t row = 0; row < rows; ++row) out[row * out_stride + i] = in[row * in_stride + i];
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row, out += out_stride, in += in_stride) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t at = std::min(i, columns - kLanes);
      store(load(in + at), out + at);
    }
  }
}

void spread(float* out, Source values, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, out += columns) {
    const Vector value = splat(values.data[row & values.mask]);
    for (int64_t i = 0; i < columns; i += kLanes) store(value, out + i);
  }
}

void count_up(float* out, int32_t first, int32_t step, int64_t count) {
  std::array<uint32_t, kLanes> start;
  for (uint32_t lane = 0; lane < kLanes; ++lane) start[lane] = first + lane * step;
  const hn::RebindToUnsigned<Floats> wrapping;
  auto values = hn::LoadU(wrapping, start.data());
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::BitCast(kFloats, values), out + i);
    values = hn::Add(values, hn::Set(wrapping, static_cast<uint32_t>(kLanes * step)));
  }
}

/// Sums in blocks, so that rounding errors stay small in a long row.
HWY_INLINE float sum_of(const float* in, int64_t count) {
  float total = 0;
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) total += in[i];
    return total;
  }
  constexpr int64_t kBlock = 256 * kLanes;
  const int64_t whole = count / kLanes * kLanes;
  Vector sum = hn::IfThenZeroElse(hn::FirstN(kFloats, kLanes - (count - whole)), load(in + count - kLanes));
  for (int64_t i = 0; i < whole;) {
    const int64_t end = std::min(whole, i + kBlock);
    Vector even = splat(0);
    Vector odd = splat(0);
    for (; i + kLanes < end; i += 2 * kLanes) {
      even = hn::Add(even, load(in + i));
      odd = hn::Add(odd, load(in + i + kLanes));
    }
    for (; i < end; i += kLanes) even = hn::Add(even, load(in + i));
    sum = hn::Add(sum, hn::Add(even, odd));
  }
  return sum_of_lanes(sum);
}

HWY_INLINE float max_of(const float* in, int64_t count) {
  if (count < kLanes) {
    float most = in[0];
    bool any_nan = false;
    for (int64_t i = 0; i < count; ++i) {
      most = std::max(most, in[i]);
      any_nan |= std::isnan(in[i]);
    }
    return any_nan ? NAN : most;
  }
  Vector most = load(in + count - kLanes);
  auto ordered = hn::Eq(most, most);
  for (int64_t i = 0; i < count - kLanes; i += kLanes) {
    const Vector next = load(in + i);
    most = hn::Max(most, next);
    ordered = hn::And(ordered, hn::Eq(next, next));
  }
  return hn::AllTrue(kFloats, ordered) ? hn::GetLane(hn::MaxOfLanes(kFloats, most)) : NAN;
}

void fold_rows(Opcode combine, float* out, const float* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    out[row] = combine == Opcode::kAdd ? sum_of(in, columns) : max_of(in, columns);
  }
}

}  // namespace

void add_elementwise(Primitives* table) {
  table->instruction_set = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
  table->lanes = kLanes;
  table->elementwise = elementwise;
  table->copy_rows = copy_rows;
  table->spread = spread;
  table->count_up = count_up;
  table->fold_rows = fold_rows;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
HWY_EXPORT(add_elementwise);
void add_elementwise_primitives(Primitives& table) { HWY_DYNAMIC_DISPATCH(add_elementwise)(&table); }
}  // namespace lazuli::cpu
#endif
