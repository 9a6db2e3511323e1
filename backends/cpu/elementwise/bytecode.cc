// Steps are made on demand, from each pass's folds or stores backwards. So a value is computed in the first pass that
// needs it, and an operation that a loop for a pair has absorbed gets no step.
#include "lazuli/backends/cpu/elementwise/bytecode.h"

#include <algorithm>
#include <map>
#include <utility>

namespace lazuli::cpu {
namespace {

using Kind = VectorInstruction::Kind;

class Translator {
 public:
  Translator(const Kernel& kernel, const Primitives& simd, StripAxes axes, int product)
      : kernel_(kernel), simd_(simd), strides_(kernel), axes_(axes), product_(product) {
    for (const Instruction& instruction : kernel.formula) values_.push_back(analyse(instruction));
    for (const int result : kernel.results) ++values_[result].uses;
  }

  Bytecode translate() && {
    const int deepest = std::ranges::max(values_, {}, &Value::folds).folds;
    for (int folds = 1; folds <= deepest; ++folds) {
      begin_pass();
      for (int value = 0; value < kernel_.formula.size(); ++value) {
        if (reduces_row(kernel_.formula[value].opcode) && values_[value].folds == folds) add_fold(value);
      }
    }
    begin_pass();
    if (kernel_.kind == KernelKind::kReduce) {
      code_.result = spread(step_of(kernel_.results[0]));
    } else {
      add_stores();
    }
    allocate_registers(kernel_, code_);
    return std::move(code_);
  }

 private:
  struct Value {
    Varies varies = Varies::kNever;
    /// How many passes must have ended before it is known.
    int folds = 0;
    int uses = 0;
    int step = kNoValue;
    /// The pass that `step` is in.
    size_t pass = 0;
  };

  Value analyse(const Instruction& instruction) {
    Value value;
    for (const int operand : instruction.operands()) {
      ++values_[operand].uses;
      value.varies = std::max(value.varies, values_[operand].varies);
      value.folds = std::max(value.folds, values_[operand].folds);
    }
    if (reduces_row(instruction.opcode)) return {Varies::kByRow, value.folds + 1};
    if (instruction.opcode == Opcode::kProduct) return {Varies::kByElement};
    if (instruction.opcode != Opcode::kLoad) return value;
    if (strides_(instruction.input, axes_.column) != 0) return {Varies::kByElement};
    return {strides_(instruction.input, axes_.row) != 0 ? Varies::kByRow : Varies::kNever};
  }

  void begin_pass() {
    code_.passes.emplace_back();
    spreads_.clear();
  }

  int add(const VectorInstruction& step) {
    const int index = static_cast<int>(code_.steps.size());
    BytecodePass& pass = code_.passes.back();
    const bool walks = step.varies == Varies::kByElement || step.kind == Kind::kFold || step.kind == Kind::kPick;
    (walks ? pass.by_element : step.varies == Varies::kByRow ? pass.by_row : code_.constants).push_back(index);
    code_.steps.push_back(step);
    return index;
  }

  static VectorInstruction step_from(Kind kind, Varies varies, int source) {
    return {kind, varies, {source, kNoValue, kNoValue, kNoValue}};
  }

  /// The value of `source` for each element.
  int spread(int source) {
    if (code_.steps[source].varies == Varies::kByElement) return source;
    if (!spreads_.contains(source)) spreads_[source] = add(step_from(Kind::kSpread, Varies::kByElement, source));
    return spreads_[source];
  }

  /// The step that has `index` in this pass.
  int step_of(int index) {
    Value& value = values_[index];
    const bool is_current = value.varies != Varies::kByElement || value.pass == code_.passes.size();
    if (value.step != kNoValue && is_current) return value.step;
    if (value.step != kNoValue && kernel_.formula[index].opcode != Opcode::kLoad) {
      const VectorInstruction& earlier = code_.steps[value.step];
      const int computed = earlier.kind == Kind::kRecall ? earlier.sources[0] : value.step;
      code_.steps[computed].is_recalled = true;
      value.step = add(step_from(Kind::kRecall, Varies::kByElement, computed));
    } else {
      value.step = add_step_for(index);
    }
    value.pass = code_.passes.size();
    return value.step;
  }

  int add_step_for(int value) {
    const Instruction& instruction = kernel_.formula[value];
    const Varies varies = values_[value].varies;
    if (value == product_) return add({Kind::kProduct, varies});
    if (instruction.opcode == Opcode::kConstant) {
      return add({.constant = lane_bits(instruction.constant, instruction.dtype)});
    }
    if (instruction.opcode == Opcode::kBatchSize) return add({Kind::kBatchSize});
    if (instruction.opcode == Opcode::kLoad) {
      const bool counts = kernel_.inputs[instruction.input].tensor == kPositions;
      return add({.kind = counts ? Kind::kPositions : Kind::kLoad, .varies = varies, .view = instruction.input});
    }
    if (const int touched = try_touch(instruction); touched != kNoValue) return touched;
    std::vector<int> operands(instruction.operands().begin(), instruction.operands().end());
    const bool commutes = instruction.opcode == Opcode::kAdd || instruction.opcode == Opcode::kMul;
    if (commutes && !pairs_with(instruction.opcode, operands[0], varies)) std::swap(operands[0], operands[1]);
    std::vector<int> others;
    for (const int operand : std::span(operands).subspan(1)) others.push_back(step_of(operand));
    return add_operation(instruction.opcode, varies, operands[0], others);
  }

  bool is_along_row(int value) const { return values_[value].varies == Varies::kByElement; }

  /// The selector, if `value` is where(column == selector, anything, 0) in a row kernel.
  int find_column_selector(int value) const {
    const Formula& formula = kernel_.formula;
    const auto [condition, then, otherwise] = formula[value].slots;
    if (kernel_.kind != KernelKind::kRow || formula[value].opcode != Opcode::kWhere) return kNoValue;
    const bool is_zero =
        formula[otherwise].opcode == Opcode::kConstant && std::bit_cast<uint64_t>(formula[otherwise].constant) == 0;
    if (!is_zero || formula[condition].opcode != Opcode::kEqual) return kNoValue;
    const auto [column, selector, none] = formula[condition].slots;
    if (formula[column].opcode != Opcode::kLoad || is_along_row(selector)) return kNoValue;
    const View& view = kernel_.inputs[formula[column].input];
    const bool counts_columns = view.tensor == kPositions && view.offset == 0 && view.strides.back() == 1 &&
                                std::ranges::count(view.strides, 0) == kernel_.rank() - 1;
    return counts_columns ? selector : kNoValue;
  }

  /// The step of `instruction`, if that only touches a result which nothing else needs.
  int try_touch(const Instruction& instruction) {
    const auto [first, second, third] = instruction.slots;
    StripTouch touch = {StripTouch::Kind::kFillRow, first, second};
    int touched = third;
    if (instruction.opcode == Opcode::kSub && instruction.dtype == DType::kF32) {
      touch = {StripTouch::Kind::kSubtractAtColumn, find_column_selector(second), kernel_.formula[second].slots[1]};
      touched = first;
    }
    if (touched == kNoValue || touch.selector == kNoValue || is_along_row(touch.selector) ||
        is_along_row(touch.value) || !is_along_row(touched) || values_[touched].uses > 1 ||
        values_[touched].step != kNoValue || arity_of(kernel_.formula[touched].opcode) == 0 || touched == product_) {
      return kNoValue;
    }
    touch = {touch.kind, step_of(touch.selector), step_of(touch.value)};
    const int step = add_step_for(touched);
    code_.steps[step].touches.push_back(touch);
    return step;
  }

  DType operand_type(int value) const { return kernel_.formula[kernel_.formula[value].slots[0]].dtype; }

  /// Whether one loop computes the value `first` and applies `opcode` to it. Beside a choice or a function, computing
  /// it once more costs nothing.
  bool pairs_with(Opcode opcode, int first, Varies varies) const {
    const Opcode inner = kernel_.formula[first].opcode;
    const bool is_free = values_[first].uses == 1 || opcode == Opcode::kWhere || is_function(opcode);
    return arity_of(inner) == 2 && first != product_ && is_free && values_[first].varies == varies &&
           simd_.elementwise({opcode, operand_type(first), inner}) != nullptr;
  }

  /// Applies `opcode` to the value `first` and the steps `sources`.
  int add_operation(Opcode opcode, Varies varies, int first, std::vector<int> sources) {
    const Instruction& inner = kernel_.formula[first];
    const auto is_choice = [&](int condition) { return pairs_with(Opcode::kWhere, condition, varies); };
    if (opcode == Opcode::kWhere && inner.opcode == Opcode::kAnd && std::ranges::all_of(inner.operands(), is_choice)) {
      sources[0] = add_operation(opcode, varies, inner.slots[1], sources);
      return add_operation(opcode, varies, inner.slots[0], sources);
    }
    VectorInstruction step = {.kind = Kind::kCompute, .varies = varies, .operation = {opcode, inner.dtype}};
    if (pairs_with(opcode, first, varies)) {
      step.operation = {opcode, operand_type(first), inner.opcode};
      sources.insert(sources.begin(), {step_of(inner.slots[0]), step_of(inner.slots[1])});
    } else {
      sources.insert(sources.begin(), step_of(first));
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      const Varies source = code_.steps[sources[i]].varies;
      const bool spreads = axes_.joins_rows && source == Varies::kByRow && varies == Varies::kByElement;
      step.sources[i] = spreads ? spread(sources[i]) : sources[i];
      if (!spreads && source < varies) step.operation.repeated |= 1U << i;
    }
    step.loop = simd_.elementwise(step.operation);
    return add(step);
  }

  void add_fold(int value) {
    const Instruction& fold = kernel_.formula[value];
    if (const int selector = find_column_selector(fold.slots[0]);
        selector != kNoValue && fold.opcode == Opcode::kRowSum) {
      const int values = spread(step_of(kernel_.formula[fold.slots[0]].slots[1]));
      values_[value].step = add({Kind::kPick, Varies::kByRow, {values, step_of(selector), kNoValue, kNoValue}});
      return;
    }
    VectorInstruction step = step_from(Kind::kFold, Varies::kByRow, spread(step_of(fold.slots[0])));
    step.operation = {fold.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax};
    values_[value].step = add(step);
  }

  /// They come last, since an output may be an input too.
  void add_stores() {
    std::vector<VectorInstruction> stores;
    for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
      const int view = static_cast<int>(kernel_.inputs.size()) + output;
      const bool by_row = kernel_.kind == KernelKind::kRow && strides_(view, axes_.column) == 0;
      const int source = by_row ? step_of(kernel_.results[output]) : spread(step_of(kernel_.results[output]));
      // An earlier store might overwrite the tensor that this one copies.
      if (code_.steps[source].kind == Kind::kLoad && kernel_.outputs.size() > 1) code_.steps[source].copies = true;
      stores.push_back(step_from(Kind::kStore, by_row ? Varies::kByRow : Varies::kByElement, source));
      stores.back().view = view;
    }
    for (const VectorInstruction& store : stores) add(store);
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  StripAxes axes_;
  int product_;
  std::vector<Value> values_;
  /// In this pass, by source.
  std::map<int, int> spreads_;
  Bytecode code_;
};

}  // namespace

Bytecode translate(const Kernel& kernel, const Primitives& simd, StripAxes axes, int product) {
  return Translator(kernel, simd, axes, product).translate();
}

}  // namespace lazuli::cpu
