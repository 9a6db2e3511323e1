// The steps of an accumulator loop (see elementwise/accumulator_loop.h), as threaded code. Each step is a function that
// gets the accumulator in its arguments, and ends by calling the next step. Eight vectors are passed in registers, and
// the call becomes a jump, so the accumulator never touches memory.
#include <array>
#include <atomic>
#include <utility>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/accumulator.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPrefetchedFloatsAhead = 512;

template <StepKind kKind>
HWY_INLINE auto relate(Vector y, Vector scalar) {
  using enum StepKind;
  if constexpr (kKind == kKeepIfLess || kKind == kTakeIfLess) return hn::Lt(y, scalar);
  if constexpr (kKind == kKeepIfLessEqual || kKind == kTakeIfLessEqual) return hn::Le(y, scalar);
  if constexpr (kKind == kKeepIfGreater || kKind == kTakeIfGreater) return hn::Gt(y, scalar);
  if constexpr (kKind == kKeepIfGreaterEqual || kKind == kTakeIfGreaterEqual) return hn::Ge(y, scalar);
}

/// The operands of one step, at one block.
template <StepKind kKind, bool kIsScalar>
class BlockOperands {
 public:
  HWY_INLINE BlockOperands(const AccumulatorStep& step, int64_t column) : x_(step.x + column), y_(step.y + column) {
    if constexpr (kIsScalar) scalar_x_ = splat(*step.x);
    if constexpr (kKind >= StepKind::kKeepIfLess && kKind <= StepKind::kSubFromProduct) scalar_ = splat(*step.scalar);
    if constexpr (kKind == StepKind::kKeepIfBetween || kKind == StepKind::kClamp)
      second_scalar_ = splat(*step.second_scalar);
  }

  /// The next value of the accumulator's vector that starts at `offset`.
  HWY_INLINE Vector apply(Vector a, int64_t offset) const {
    using enum StepKind;
    if constexpr (kKind == kStore) store(a, x_ + offset);
    if constexpr (kKind == kPrefetch) {
      if (offset % kMaxLanes == 0) __builtin_prefetch(x_ + offset + kPrefetchedFloatsAhead);
    }
    if constexpr (kKind == kLoad) return x(offset);
    if constexpr (kKind == kAdd) return hn::Add(a, x(offset));
    if constexpr (kKind == kSub) return hn::Sub(a, x(offset));
    if constexpr (kKind == kSubFrom) return hn::Sub(x(offset), a);
    if constexpr (kKind == kMul) return hn::Mul(a, x(offset));
    if constexpr (kKind == kDiv) return hn::Div(a, x(offset));
    if constexpr (kKind == kDivInto) return hn::Div(x(offset), a);
    // A scalar is not NaN, and a comparison with NaN is false, so a NaN in the accumulator stays.
    if constexpr (kKind == kMin)
      return kIsScalar ? hn::IfThenElse(hn::Ge(a, scalar_x_), scalar_x_, a) : minimum(a, x(offset));
    if constexpr (kKind == kMax)
      return kIsScalar ? hn::IfThenElse(hn::Le(a, scalar_x_), scalar_x_, a) : maximum(a, x(offset));
    if constexpr (kKeeps) return hn::IfThenElse(relate<kKind>(y(offset), scalar_), a, x(offset));
    if constexpr (kTakes) return hn::IfThenElse(relate<kKind>(y(offset), scalar_), x(offset), a);
    if constexpr (kKind == kKeepIfBetween) {
      return hn::IfThenElse(hn::And(hn::Gt(y(offset), scalar_), hn::Lt(y(offset), second_scalar_)), a, x(offset));
    }
    if constexpr (kKind == kClamp) return at_most(hn::IfThenElse(hn::Le(a, scalar_), scalar_, a), second_scalar_);
    if constexpr (kKind == kAddProduct) return hn::Add(a, hn::Mul(y(offset), scalar_));
    if constexpr (kKind == kSubFromProduct) return hn::Sub(hn::Mul(y(offset), scalar_), a);
    if constexpr (kKind == kSquare) return hn::Mul(a, a);
    if constexpr (kKind == kSqrt) return hn::Sqrt(a);
    if constexpr (kKind == kNeg) return hn::Neg(a);
    if constexpr (kKind == kAbs) return hn::Abs(a);
    return a;
  }

 private:
  static constexpr bool kKeeps = kKind >= StepKind::kKeepIfLess && kKind <= StepKind::kKeepIfGreaterEqual;
  static constexpr bool kTakes = kKind >= StepKind::kTakeIfLess && kKind <= StepKind::kTakeIfGreaterEqual;

  HWY_INLINE Vector x(int64_t offset) const { return kIsScalar ? scalar_x_ : load(x_ + offset); }
  HWY_INLINE Vector y(int64_t offset) const { return load(y_ + offset); }

  float* x_;
  const float* y_;
  Vector scalar_x_ = splat(0);
  Vector scalar_ = splat(0);
  Vector second_scalar_ = splat(0);
};

/// The steps for the size kAccumulatorVectors[kSize], whose vectors are numbered by the sequence.
template <size_t kSize, typename = std::make_index_sequence<kAccumulatorVectors[kSize]>>
struct Steps;

template <size_t kSize, size_t... kVectors>
struct Steps<kSize, std::index_sequence<kVectors...>> {
  template <size_t>
  struct Wrapper {
    using Type = Vector;
  };
  /// Repeats Vector for each of a pack. The wrapper keeps the alias dependent on its parameter.
  template <size_t kVector>
  using Part = Wrapper<kVector>::Type;

  using Code = void (*)(const AccumulatorStep* step, int64_t column, Part<kVectors>...);

  template <StepKind kKind, bool kIsScalar>
  static void run([[maybe_unused]] const AccumulatorStep* step, [[maybe_unused]] int64_t column,
                  [[maybe_unused]] Part<kVectors>... accumulator) {
    if constexpr (kKind != StepKind::kEnd) {
      const BlockOperands<kKind, kIsScalar> operands(*step, column);
      // The fences keep the loads in ascending order, which the processor's prefetcher follows.
      ((accumulator = operands.apply(accumulator, kVectors * kLanes),
        std::atomic_signal_fence(std::memory_order_seq_cst)),
       ...);
      reinterpret_cast<Code>(step[1].code[kSize])(step + 1, column, accumulator...);
    }
  }

  /// Takes blocks of this size from `column` on while they fit, and returns the column after them.
  HWY_INLINE static int64_t run_blocks(const AccumulatorStep* steps, int64_t column, int64_t columns) {
    constexpr int64_t kColumns = sizeof...(kVectors) * kLanes;
    for (; column + kColumns <= columns; column += kColumns) {
      reinterpret_cast<Code>(steps->code[kSize])(steps, column, splat(0 * kVectors)...);
    }
    return column;
  }
};

void run_steps(const AccumulatorStep* steps, int64_t columns) {
  int64_t column = Steps<0>::run_blocks(steps, 0, columns);
  column = Steps<1>::run_blocks(steps, column, columns);
  Steps<2>::run_blocks(steps, column, columns);
}

template <StepKind kKind, bool kIsScalar>
StepCode code_of() {
  constexpr bool kReadsScalar = kIsScalar && kKind != StepKind::kStore && kKind < StepKind::kClamp;
  return {reinterpret_cast<void (*)()>(&Steps<0>::run<kKind, kReadsScalar>),
          reinterpret_cast<void (*)()>(&Steps<1>::run<kKind, kReadsScalar>),
          reinterpret_cast<void (*)()>(&Steps<2>::run<kKind, kReadsScalar>)};
}

/// Turns `kind` into a template argument, by trying each from kKind on.
template <StepKind kKind = StepKind::kLoad>
StepCode step_code(StepKind kind, bool is_scalar) {
  if constexpr (kKind != StepKind::kEnd) {
    if (kind != kKind) return step_code<static_cast<StepKind>(static_cast<int>(kKind) + 1)>(kind, is_scalar);
  }
  return is_scalar ? code_of<kKind, true>() : code_of<kKind, false>();
}

}  // namespace

void add_accumulator(Primitives* table) {
  table->step_code = step_code<>;
  table->run_steps = run_steps;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller accumulator_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_accumulator); }
}  // namespace lazuli::cpu
#endif
