// The loops for formulas in f64. They share their functions with the loops for f32.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/doubles.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

using Doubles = hn::Vec<TagOf<double>>;
constexpr TagOf<double> kDoubles;
constexpr hn::RebindToSigned<TagOf<double>> kLongs;
constexpr int64_t kStep = kLanesOf<double>;

/// The i64 1 in the lanes of `mask`, and 0 in the others.
HWY_INLINE Doubles truth(hn::Mask<TagOf<double>> mask) {
  return hn::And(hn::VecFromMask(kDoubles, mask), hn::BitCast(kDoubles, hn::Set(kLongs, 1)));
}

/// It gives no result for an opcode that has no vector form.
template <Opcode kOpcode>
HWY_INLINE auto compute([[maybe_unused]] Doubles a, [[maybe_unused]] Doubles b, [[maybe_unused]] Doubles c) {
  if constexpr (kOpcode == Opcode::kNeg) return hn::Neg(a);
  if constexpr (kOpcode == Opcode::kAbs) return hn::Abs(a);
  if constexpr (kOpcode == Opcode::kSqrt) return hn::Sqrt(a);
  if constexpr (kOpcode == Opcode::kExp) return exponential(a);
  if constexpr (kOpcode == Opcode::kLog) return logarithm(a);
  if constexpr (kOpcode == Opcode::kTanh) return hyperbolic_tangent(a);
  if constexpr (kOpcode == Opcode::kAdd) return hn::Add(a, b);
  if constexpr (kOpcode == Opcode::kSub) return hn::Sub(a, b);
  if constexpr (kOpcode == Opcode::kMul) return hn::Mul(a, b);
  if constexpr (kOpcode == Opcode::kDiv) return hn::Div(a, b);
  if constexpr (kOpcode == Opcode::kMin) return minimum(a, b);
  if constexpr (kOpcode == Opcode::kMax) return maximum(a, b);
  if constexpr (kOpcode == Opcode::kLess) return truth(hn::Lt(a, b));
  if constexpr (kOpcode == Opcode::kLessEqual) return truth(hn::Le(a, b));
  if constexpr (kOpcode == Opcode::kEqual) return truth(hn::Eq(a, b));
  if constexpr (kOpcode == Opcode::kWhere)
    return hn::IfThenElse(hn::RebindMask(kDoubles, hn::Eq(hn::BitCast(kLongs, a), hn::Zero(kLongs))), c, b);
}

/// The last vector overlaps the one before it.
template <Opcode kOpcode>
void loop(void* out, int64_t count, const void* a, const void* b, const void* c) {
  const auto result_at = [=](int64_t i) HWY_ATTR __attribute__((always_inline)) {
    const auto operand = [i](const void* values, int number) HWY_ATTR {
      return number < arity_of(kOpcode) ? hn::LoadU(kDoubles, static_cast<const double*>(values) + i)
                                        : hn::Zero(kDoubles);
    };
    return compute<kOpcode>(operand(a, 0), operand(b, 1), operand(c, 2));
  };

  auto* const results = static_cast<double*>(out);
  int64_t i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    const std::array<Doubles, 4> block = {result_at(i), result_at(i + kStep), result_at(i + 2 * kStep),
                                          result_at(i + 3 * kStep)};
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) hn::StoreU(block[v], kDoubles, results + i + v * kStep);
  }
  for (; i < count; i += kStep) {
    const int64_t first = std::min(i, count - kStep);
    hn::StoreU(result_at(first), kDoubles, results + first);
  }
}

template <Opcode kOpcode>
constexpr DoubleLoop loop_if_any() {
  if constexpr (std::is_void_v<decltype(compute<kOpcode>(Doubles(), Doubles(), Doubles()))>) {
    return nullptr;
  } else {
    return loop<kOpcode>;
  }
}

constexpr auto kLoops = []<size_t... kRows>(std::index_sequence<kRows...>) {
  return std::array{loop_if_any<kOpcodes[kRows].opcode>()...};
}(std::make_index_sequence<kOpcodes.size()>());

template <Opcode kCombine>
double reduce(const double* values, int64_t count) {
  const auto identity = splat_as<Doubles>(kCombine == Opcode::kAdd ? 0 : -kInfinity);
  const auto combine = [&](Doubles a, Doubles b) HWY_ATTR { return compute<kCombine>(a, b, identity); };

  // Two totals hide some of the latency.
  Doubles first = identity;
  Doubles second = identity;
  int64_t i = 0;
  for (; i + 2 * kStep <= count; i += 2 * kStep) {
    first = combine(first, hn::LoadU(kDoubles, values + i));
    second = combine(second, hn::LoadU(kDoubles, values + i + kStep));
  }

  std::array<double, kStep> lanes;
  hn::StoreU(combine(first, second), kDoubles, lanes.data());
  double total = lanes[0];
  const auto take = [&](double term) {
    total = kCombine == Opcode::kAdd ? total + term : (total > term || std::isnan(total) ? total : term);
  };
  std::for_each(lanes.begin() + 1, lanes.end(), take);
  std::for_each(values + i, values + count, take);
  return total;
}

double reduce_doubles(Opcode combine, const double* values, int64_t count) {
  return combine == Opcode::kAdd ? reduce<Opcode::kAdd>(values, count) : reduce<Opcode::kMax>(values, count);
}

DoubleLoop double_loop(Opcode opcode) { return kLoops[static_cast<size_t>(opcode)]; }

}  // namespace

void add_doubles(Primitives* table) {
  table->double_loop = double_loop;
  table->reduce_doubles = reduce_doubles;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller doubles_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_doubles); }
}  // namespace lazuli::cpu
#endif
