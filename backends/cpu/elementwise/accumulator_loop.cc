#include "lazuli/backends/cpu/elementwise/accumulator_loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lazuli::cpu {
namespace {

/// A row is taken in pieces of this many columns, which is also the size of a temporary.
constexpr int64_t kPieceColumns = 1024;
/// The inputs of a smaller map are likely to be in a cache.
constexpr int64_t kMinPrefetchedElements = 1 << 17;

/// The steps of an operation: for an accumulator that holds its first operand, and its second.
struct StepsOfOpcode {
  Opcode opcode;
  StepKind on_first;
  std::optional<StepKind> on_second;
};

// Of two zeros, a minimum or maximum gives the second, so those do not commute.
constexpr auto kStepsOfOpcodes = std::to_array<StepsOfOpcode>({
    {Opcode::kAdd, StepKind::kAdd, StepKind::kAdd},
    {Opcode::kSub, StepKind::kSub, StepKind::kSubFrom},
    {Opcode::kMul, StepKind::kMul, StepKind::kMul},
    {Opcode::kDiv, StepKind::kDiv, StepKind::kDivInto},
    {Opcode::kMin, StepKind::kMin},
    {Opcode::kMax, StepKind::kMax},
    {Opcode::kSqrt, StepKind::kSqrt},
    {Opcode::kNeg, StepKind::kNeg},
    {Opcode::kAbs, StepKind::kAbs},
});

StepKind select_step(bool keeps, Opcode comparison, bool is_mirrored) {
  using enum StepKind;
  const bool is_strict = comparison == Opcode::kLess;
  if (is_mirrored && keeps) return is_strict ? kKeepIfGreater : kKeepIfGreaterEqual;
  if (is_mirrored) return is_strict ? kTakeIfGreater : kTakeIfGreaterEqual;
  if (keeps) return is_strict ? kKeepIfLess : kKeepIfLessEqual;
  return is_strict ? kTakeIfLess : kTakeIfLessEqual;
}

}  // namespace

/// Translates a formula, working backwards from its results. A value that is needed again goes to a temporary.
class StepTranslator {
 public:
  StepTranslator(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis)
      : kernel_(kernel),
        formula_(kernel.formula),
        strides_(kernel),
        row_axis_(row_axis),
        column_axis_(column_axis),
        loop_(simd),
        places_(formula_.size()),
        users_(formula_.size()),
        is_computed_(formula_.size()) {}

  std::optional<AccumulatorLoop> translate() && {
    for (int value = 0; value < formula_.size(); ++value) analyse(value);
    for (const int result : kernel_.results) users_[result].push_back(kNoValue);

    emit_prefetches();

    // An output may also be an input. Its store then waits until nothing needs the old values. Early results come
    // first, since later ones may be computed from them.
    std::vector<int> outputs(kernel_.outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    std::ranges::stable_sort(outputs, {}, [&](int output) { return kernel_.results[output]; });
    std::vector<int> waiting;
    for (const int output : outputs) {
      if (is_still_read(kernel_.outputs[output].tensor, kernel_.results[output])) {
        place_of(kernel_.results[output]);
        waiting.push_back(output);
      } else {
        emit_store(output);
      }
    }
    for (const int output : waiting) emit_store(output);
    emit(StepKind::kEnd, {});
    return is_possible_ ? std::optional(std::move(loop_)) : std::nullopt;
  }

 private:
  using Place = AccumulatorLoop::Place;

  bool has_place(int value) const { return places_[value].kind != Place::Kind::kNone; }
  bool is_scalar(int value) const { return has_place(value) && places_[value].is_scalar(); }

  Place place_of_view(int view, const View& details) {
    const int64_t column_stride = strides_(view, column_axis_);
    is_possible_ &= details.dtype == DType::kF32 && (column_stride == 0 || column_stride == 1);
    return {Place::Kind::kView, view, strides_(view, row_axis_), column_stride};
  }

  void analyse(int value) {
    const Instruction& definition = formula_[value];
    if (definition.opcode == Opcode::kLoad) {
      places_[value] = place_of_view(definition.input, kernel_.inputs[definition.input]);
    } else if (definition.opcode == Opcode::kConstant) {
      is_possible_ &= definition.dtype == DType::kF32;
      places_[value] = {Place::Kind::kConstant, static_cast<int>(loop_.constants_.size())};
      loop_.constants_.push_back(static_cast<float>(definition.constant));
    }
    for (const int operand : definition.operands()) {
      if (std::ranges::count(users_[operand], value) == 0) users_[operand].push_back(value);
    }
  }

  /// Whether anything needs a load of `tensor` once `result` has been computed.
  bool is_still_read(int tensor, int result) const {
    std::vector<bool> is_done = is_computed_;
    is_done[result] = true;
    for (int value = result; value >= 0; --value) {
      for (const int operand : formula_[value].operands()) is_done[operand] = is_done[operand] || is_done[value];
    }
    // A comparison is made anew by each select that uses it, so only the select finishes it.
    const auto is_open = [&](int user) {
      return user == kNoValue || !is_done[user] || !is_float(formula_[user].dtype);
    };
    for (int value = 0; value < formula_.size(); ++value) {
      const bool loads_tensor =
          formula_[value].opcode == Opcode::kLoad && kernel_.inputs[formula_[value].input].tensor == tensor;
      if (loads_tensor && std::ranges::any_of(users_[value], is_open)) return true;
    }
    return false;
  }

  void emit(StepKind kind, const Place& x, const Place& y = {}, const Place& scalar = {},
            const Place& second_scalar = {}) {
    const auto note_if_in_view = [&](float* AccumulatorStep::* operand, const Place& place) {
      if (place.kind == Place::Kind::kView) loop_.view_operands_.push_back({loop_.steps_.size(), operand, place});
    };
    note_if_in_view(&AccumulatorStep::x, x);
    note_if_in_view(&AccumulatorStep::y, y);
    note_if_in_view(&AccumulatorStep::scalar, scalar);
    note_if_in_view(&AccumulatorStep::second_scalar, second_scalar);
    loop_.steps_.push_back({loop_.simd_->step_code(kind, x.is_scalar()), x, y, scalar, second_scalar});
  }

  /// The loop reads its inputs one after another, so it would wait for main memory at each.
  void emit_prefetches() {
    if (kernel_.batched || Shape(kernel_.extents).elements() < kMinPrefetchedElements) return;
    for (const Place& place : places_) {
      if (place.kind == Place::Kind::kView && !place.is_scalar()) emit(StepKind::kPrefetch, place);
    }
  }

  void emit_store(int output) {
    const View& view = kernel_.outputs[output];
    const Place place = place_of_view(static_cast<int>(kernel_.inputs.size()) + output, view);
    // A result that is only a load could be overwritten by an earlier store.
    const bool is_copy = formula_[kernel_.results[output]].opcode == Opcode::kLoad;
    is_possible_ &= !place.is_scalar() && (!is_copy || kernel_.outputs.size() == 1);

    const int result = kernel_.results[output];
    if (view.accumulate) {
      bring_to_accumulator(result);
      emit(StepKind::kAdd, place);
      in_accumulator_ = kNoValue;
    } else if (has_place(result)) {
      bring_to_accumulator(result);
    } else {
      // Later steps read it from the output, so it needs no temporary.
      compute(result);
      places_[result] = place;
    }
    emit(StepKind::kStore, place);
  }

  /// Makes `value` usable as an operand.
  Place place_of(int value) {
    if (!has_place(value)) bring_to_accumulator(value);
    if (!has_place(value)) keep_in_temporary(value);
    return places_[value];
  }

  void keep_in_temporary(int value) {
    places_[value] = {Place::Kind::kTemporary, loop_.temporaries_++};
    emit(StepKind::kStore, places_[value]);
  }

  void bring_to_accumulator(int value) {
    if (value == in_accumulator_ || !is_possible_) return;
    if (has_place(value)) {
      emit(StepKind::kLoad, places_[value]);
      in_accumulator_ = value;
    } else {
      compute(value);
      if (users_[value].size() > 1) keep_in_temporary(value);
    }
  }

  void compute(int value) {
    const Instruction& definition = formula_[value];
    definition.opcode == Opcode::kWhere ? emit_select(definition) : emit_arithmetic(definition);
    is_computed_[value] = true;
    in_accumulator_ = value;
  }

  /// Emits `kind`, which combines `other` with `product` in one step, if that is a scalar times a tensor. Nothing else
  /// may need the product. Returns whether it has.
  bool try_with_product(StepKind kind, int product, int other) {
    if (formula_[product].opcode != Opcode::kMul || has_place(product) || users_[product].size() > 1) return false;
    auto [tensor, scalar, unused] = formula_[product].slots;
    if (is_scalar(tensor)) std::swap(tensor, scalar);
    if (!has_place(tensor) || is_scalar(tensor) || !is_scalar(scalar) || product == other) return false;

    bring_to_accumulator(other);
    emit(kind, {}, places_[tensor], places_[scalar]);
    is_computed_[product] = true;
    return true;
  }

  bool is_number(int value) const {
    return formula_[value].opcode == Opcode::kConstant && !std::isnan(formula_[value].constant);
  }

  /// Emits min(max(x, low), high) as one step, if `inner` is such a maximum. Returns whether it has.
  bool try_as_clamp(int inner, int high) {
    const auto [x, low, unused] = formula_[inner].slots;
    if (formula_[inner].opcode != Opcode::kMax || has_place(inner) || users_[inner].size() > 1) return false;
    if (!is_number(low) || !is_number(high) || formula_[high].constant == 0) return false;

    bring_to_accumulator(x);
    emit(StepKind::kClamp, {}, {}, places_[low], places_[high]);
    is_computed_[inner] = true;
    return true;
  }

  void emit_arithmetic(const Instruction& definition) {
    const auto* const steps = std::ranges::find(kStepsOfOpcodes, definition.opcode, &StepsOfOpcode::opcode);
    is_possible_ &= steps != kStepsOfOpcodes.end();
    if (!is_possible_) return;

    const auto [first, second, unused] = definition.slots;
    if (second == kNoValue || (definition.opcode == Opcode::kMul && first == second)) {
      bring_to_accumulator(first);
      return emit(second == kNoValue ? steps->on_first : StepKind::kSquare, {});
    }

    if (definition.opcode == Opcode::kAdd && (try_with_product(StepKind::kAddProduct, first, second) ||
                                              try_with_product(StepKind::kAddProduct, second, first))) {
      return;
    }
    if (definition.opcode == Opcode::kMin && try_as_clamp(first, second)) return;
    if (definition.opcode == Opcode::kSub && try_with_product(StepKind::kSubFromProduct, first, second)) return;

    if (steps->on_second && has_place(first) && (!has_place(second) || second == in_accumulator_)) {
      bring_to_accumulator(second);
      return emit(*steps->on_second, places_[first]);
    }

    // The steps for a minimum or maximum with a scalar count on it not being NaN.
    is_possible_ &= steps->on_second || !is_scalar(second) || is_number(second);
    const Place operand = place_of(second);
    bring_to_accumulator(first);
    emit(steps->on_first, operand);
  }

  /// where(a & b, x, y) is two selects, of which each keeps x or takes y.
  void emit_select(const Instruction& select) {
    const auto [condition, then, otherwise] = select.slots;
    const bool is_conjunction = formula_[condition].opcode == Opcode::kAnd;
    const std::span<const int> comparisons = is_conjunction ? formula_[condition].operands() : std::span(&condition, 1);
    for (const int comparison : comparisons) {
      const Instruction& test = formula_[comparison];
      is_possible_ &= (test.opcode == Opcode::kLess || test.opcode == Opcode::kLessEqual) &&
                      is_scalar(test.slots[0]) != is_scalar(test.slots[1]);
      if (!is_possible_) return;
      for (const int operand : test.operands()) place_of(operand);
    }

    const bool keeps = is_conjunction || !has_place(then);
    const Place other = place_of(keeps ? otherwise : then);
    bring_to_accumulator(keeps ? then : otherwise);
    if (is_conjunction) {
      // low < y & y < high
      const Instruction& lower = formula_[comparisons[0]];
      const Instruction& upper = formula_[comparisons[1]];
      const int y = lower.slots[1];
      if (lower.opcode == Opcode::kLess && upper.opcode == Opcode::kLess && upper.slots[0] == y && !is_scalar(y)) {
        return emit(StepKind::kKeepIfBetween, other, places_[y], places_[lower.slots[0]], places_[upper.slots[1]]);
      }
    }
    for (const int comparison : comparisons) {
      const auto [left, right, unused] = formula_[comparison].slots;
      const bool is_mirrored = is_scalar(left);
      emit(select_step(keeps, formula_[comparison].opcode, is_mirrored), other, places_[is_mirrored ? right : left],
           places_[is_mirrored ? left : right]);
    }
  }

  const Kernel& kernel_;
  const Formula& formula_;
  Strides strides_;
  int row_axis_;
  int column_axis_;
  AccumulatorLoop loop_;

  /// These are for each value of the formula. An output counts as the user kNoValue.
  std::vector<Place> places_;
  std::vector<std::vector<int>> users_;
  std::vector<bool> is_computed_;
  int in_accumulator_ = kNoValue;
  /// Once this is false, the steps are meaningless.
  bool is_possible_ = true;
};

std::optional<AccumulatorLoop> AccumulatorLoop::create(const Kernel& kernel, const Primitives& simd, int row_axis,
                                                       int column_axis, int64_t columns) {
  const bool fills_accumulator = columns >= kAccumulatorVectors[0] * simd.lanes;
  if (kernel.kind != KernelKind::kMap || !fills_accumulator) return std::nullopt;
  return StepTranslator(kernel, simd, row_axis, column_axis).translate();
}

int64_t AccumulatorLoop::scratch_bytes() const {
  return temporaries_ * kPieceColumns * int64_t{sizeof(float)} + std::ssize(steps_) * int64_t{sizeof(AccumulatorStep)};
}

void AccumulatorLoop::run(const Call& call, int64_t rows, int64_t columns) const {
  auto* const temporaries = reinterpret_cast<float*>(call.scratch);
  auto* const steps = reinterpret_cast<AccumulatorStep*>(temporaries + temporaries_ * kPieceColumns);

  // The temporaries and constants stay where they are. Only the operands in views move from piece to piece.
  const auto fixed_address = [&](const Place& place) -> float* {
    if (place.kind == Place::Kind::kConstant) return const_cast<float*>(&constants_[place.number]);
    return temporaries + (place.kind == Place::Kind::kTemporary ? place.number * kPieceColumns : 0);
  };
  std::ranges::transform(steps_, steps, [&](const Step& step) {
    return AccumulatorStep{step.code, fixed_address(step.x), fixed_address(step.y), fixed_address(step.scalar),
                           fixed_address(step.second_scalar)};
  });

  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kPieceColumns) {
      for (const auto& [step, operand, view] : view_operands_) {
        steps[step].*operand = call.cursors[view.number].floats() + row * view.row_stride + column * view.column_stride;
      }
      simd_->run_steps(steps, std::min(kPieceColumns, columns - column));
    }
  }
}

}  // namespace lazuli::cpu
