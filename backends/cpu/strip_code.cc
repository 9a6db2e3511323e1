#include "lazuli/backends/cpu/strip_code.h"

#include <algorithm>
#include <utility>

#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

using Kind = StripStep::Kind;

class Translator {
 public:
  Translator(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis)
      : kernel_(kernel), simd_(simd), strides_(kernel), row_axis_(row_axis), column_axis_(column_axis) {}

  StripCode translate(int64_t strip_elements) && {
    for (const Instruction& instruction : kernel_.formula) step_of_value_.push_back(add(step_for(instruction)));
    if (kernel_.kind == KernelKind::kReduce) {
      code_.result = spread(step_of_value_[kernel_.results[0]], /*materialise=*/true);
    } else {
      add_stores();
    }
    move_constants_first();
    const std::vector<int> last_uses = find_last_uses();
    choose_direct_stores(last_uses);
    assign_homes(last_uses, strip_elements);
    return std::move(code_);
  }

 private:
  std::vector<StripStep>& steps() { return code_.steps; }
  int input_count() const { return static_cast<int>(kernel_.inputs.size()); }

  int add(const StripStep& step) {
    steps().push_back(step);
    return static_cast<int>(steps().size()) - 1;
  }

  /// The value of `source` for each element.
  int spread(int source, bool materialise) {
    const Varies varies = steps()[source].varies;
    if (varies == Varies::kByElement || (varies == Varies::kNever && !materialise)) return source;
    const auto known = std::ranges::find_if(steps(), [&](const StripStep& step) {
      return step.kind == Kind::kSpread && step.sources[0] == source && step.materialise == materialise;
    });
    if (known != steps().end()) return static_cast<int>(known - steps().begin());
    return add({Kind::kSpread, Varies::kByElement, {source, kNoValue, kNoValue}, kNoValue, materialise});
  }

  StripStep step_for(const Instruction& instruction) {
    if (instruction.opcode == Opcode::kConstant)
      return {.constant = lane_bits(instruction.constant, instruction.dtype)};
    if (instruction.opcode == Opcode::kBatchSize) return {.kind = Kind::kBatchSize};
    if (instruction.opcode == Opcode::kProduct) return {.kind = Kind::kProduct, .varies = Varies::kByElement};
    if (instruction.opcode == Opcode::kLoad) {
      const int view = instruction.input;
      const Varies by_row = strides_(view, row_axis_) != 0 ? Varies::kByRow : Varies::kNever;
      return {.kind = kernel_.inputs[view].tensor == kPositions ? Kind::kPositions : Kind::kLoad,
              .varies = strides_(view, column_axis_) != 0 ? Varies::kByElement : by_row,
              .view = view};
    }
    if (folds_row(instruction.opcode)) {
      return {.kind = Kind::kFold,
              .varies = Varies::kByRow,
              .sources = {spread(step_of_value_[instruction.slots[0]], /*materialise=*/true), kNoValue, kNoValue},
              .combine = instruction.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax};
    }
    StripStep step{.kind = Kind::kCompute,
                   .loop = simd_.elementwise(instruction.opcode, kernel_.formula[instruction.slots[0]].dtype)};
    for (const int value : instruction.operands()) {
      step.varies = std::max(step.varies, steps()[step_of_value_[value]].varies);
    }
    for (int i = 0; i < arity_of(instruction.opcode); ++i) {
      const int source = step_of_value_[instruction.slots[i]];
      step.sources[i] = step.varies == Varies::kByElement ? spread(source, /*materialise=*/false) : source;
    }
    return step;
  }

  void add_stores() {
    std::vector<StripStep> stores;
    for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
      const int view = input_count() + output;
      const bool by_row = kernel_.kind == KernelKind::kRow && strides_(view, column_axis_) == 0;
      int source = step_of_value_[kernel_.results[output]];
      if (!by_row) source = spread(source, /*materialise=*/true);
      // An earlier store might overwrite the tensor that this one copies.
      if (steps()[source].kind == Kind::kLoad && kernel_.outputs.size() > 1) steps()[source].materialise = true;
      stores.push_back(
          {Kind::kStore, by_row ? Varies::kByRow : Varies::kByElement, {source, kNoValue, kNoValue}, view});
    }
    steps().insert(steps().end(), stores.begin(), stores.end());
  }

  void move_constants_first() {
    std::vector<StripStep> sorted;
    std::vector<int> moved(steps().size());
    for (const bool constant : {true, false}) {
      code_.constant_steps = static_cast<int>(sorted.size());
      for (size_t i = 0; i < steps().size(); ++i) {
        if ((steps()[i].varies == Varies::kNever) != constant) continue;
        moved[i] = static_cast<int>(sorted.size());
        for (int& source : sorted.emplace_back(steps()[i]).sources) {
          if (source != kNoValue) source = moved[source];
        }
      }
    }
    if (code_.result != kNoValue) code_.result = moved[code_.result];
    steps() = std::move(sorted);
  }

  std::vector<int> find_last_uses() {
    const int count = static_cast<int>(steps().size());
    std::vector<int> last_uses(count, count);
    for (int i = 0; i < count; ++i) {
      for (const int source : steps()[i].sources) {
        if (source != kNoValue && source != code_.result) last_uses[source] = i;
      }
    }
    return last_uses;
  }

  /// A result can be computed straight into its output, unless that is state which a later step still reads.
  void choose_direct_stores(const std::vector<int>& last_uses) {
    for (const StripStep& store : steps()) {
      if (store.kind != Kind::kStore || store.varies != Varies::kByElement) continue;
      const int producer = store.sources[0];
      const int tensor = kernel_.outputs[store.view - input_count()].tensor;
      bool is_free = steps()[producer].kind == Kind::kCompute;
      for (size_t i = 0; i < steps().size(); ++i) {
        const bool reads_it = steps()[i].kind == Kind::kLoad && kernel_.inputs[steps()[i].view].tensor == tensor;
        if (reads_it && last_uses[i] > producer) is_free = false;
      }
      if (is_free) steps()[producer].view = store.view;
    }
  }

  void assign_homes(const std::vector<int>& last_uses, int64_t strip_elements) {
    // The extra vector takes overruns, and keeps registers from meeting in the same cache sets.
    const int64_t register_size = round_up(strip_elements, kMaxLanes) + kMaxLanes;
    std::vector<int64_t> unused;
    for (int i = 0; i < std::ssize(steps()); ++i) {
      StripStep& step = steps()[i];
      if (step.kind == Kind::kStore) break;
      if (step.varies == Varies::kNever || unused.empty()) {
        step.home = code_.register_floats;
        code_.register_floats += step.varies == Varies::kNever ? kMaxLanes : register_size;
      } else {
        step.home = unused.back();
        unused.pop_back();
      }
      for (int earlier = code_.constant_steps; earlier < i; ++earlier) {
        if (last_uses[earlier] == i) unused.push_back(steps()[earlier].home);
      }
    }
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  int row_axis_;
  int column_axis_;
  StripCode code_;
  std::vector<int> step_of_value_;
};

}  // namespace

StripCode translate(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                    int64_t strip_elements) {
  return Translator(kernel, simd, row_axis, column_axis).translate(strip_elements);
}

}  // namespace lazuli::cpu
