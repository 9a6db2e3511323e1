// Instructions are emitted on demand, working backwards from the reductions or stores that end each pass. So a value is
// computed in the first pass that needs it, and an operation that is fused into its user's loop gets no instruction.
//
// In this file a "value" is an index into the kernel's formula, and an "instruction" is one into the bytecode.
#include "lazuli/backends/cpu/elementwise/bytecode.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "lazuli/backends/cpu/elementwise/idioms.h"
#include "lazuli/backends/cpu/elementwise/registers.h"

namespace lazuli::cpu {
namespace {

using Kind = VectorInstruction::Kind;

class Translator {
 public:
  Translator(const Kernel& kernel, const Primitives& simd, ChunkAxes axes, int matmul_value)
      : kernel_(kernel),
        formula_(kernel.formula),
        simd_(simd),
        strides_(kernel),
        axes_(axes),
        matmul_value_(matmul_value),
        idioms_(kernel, matmul_value) {
    for (const Instruction& definition : formula_) values_.push_back(analyse(definition));
    for (const int result : kernel.results) ++values_[result].uses;
  }

  Bytecode translate() && {
    const int levels = std::ranges::max(values_, {}, &ValueInfo::level).level;
    for (int level = 1; level <= levels; ++level) {
      begin_pass();
      for (int value = 0; value < formula_.size(); ++value) {
        if (reduces_row(formula_[value].opcode) && values_[value].level == level) emit_row_reduction(value);
      }
    }

    begin_pass();
    if (kernel_.kind == KernelKind::kReduce) {
      code_.result = broadcast(instruction_for(kernel_.results[0]));
    } else {
      emit_stores();
    }

    allocate_registers(kernel_, code_);
    return std::move(code_);
  }

 private:
  struct ValueInfo {
    Varies varies = Varies::kNever;
    /// How many row reductions lie on the longest path to it. That many passes have to end before it is known.
    int level = 0;
    int uses = 0;
    /// The latest instruction that gives it, and the pass that this is in.
    int instruction = kNoValue;
    size_t pass = 0;
  };

  // ---- Analysis of the formula ----

  /// Describes the next value, and counts its uses of earlier ones.
  ValueInfo analyse(const Instruction& definition) {
    ValueInfo info;
    for (const int operand : definition.operands()) {
      ++values_[operand].uses;
      info.varies = std::max(info.varies, values_[operand].varies);
      info.level = std::max(info.level, values_[operand].level);
    }

    if (reduces_row(definition.opcode)) return {Varies::kByRow, info.level + 1};
    if (definition.opcode == Opcode::kProduct) return {Varies::kByElement};
    if (definition.opcode == Opcode::kLoad) return {variation_of_view(definition.input)};
    return info;
  }

  Varies variation_of_view(int view) const {
    if (strides_(view, axes_.column) != 0) return Varies::kByElement;
    return strides_(view, axes_.row) != 0 ? Varies::kByRow : Varies::kNever;
  }

  bool varies_along_row(int value) const { return values_[value].varies == Varies::kByElement; }

  DType type_of_operands(int value) const { return formula_[formula_[value].slots[0]].dtype; }

  /// A lane holds a narrow value as its wide one, so such a cast has nothing to do.
  bool is_widening(int value) const {
    return formula_[value].opcode == Opcode::kCast && is_narrow(type_of_operands(value));
  }

  /// -0 does not count.
  bool is_constant_zero(int value) const {
    return formula_[value].opcode == Opcode::kConstant && std::bit_cast<uint64_t>(formula_[value].constant) == 0;
  }

  /// Whether `value` is the coordinate along the kernel's last axis.
  bool is_column_number(int value) const {
    if (formula_[value].opcode != Opcode::kLoad) return false;
    const View& view = kernel_.inputs[formula_[value].input];
    return view.tensor == kPositions && view.offset == 0 && view.strides.back() == 1 &&
           std::ranges::count(view.strides, 0) == kernel_.rank() - 1;
  }

  /// In a row kernel, matches where(column == selector, anything, 0) with one selector for each row, which is how a
  /// label picks its class. Returns the selector, or kNoValue.
  int match_one_hot(int value) const {
    if (kernel_.kind != KernelKind::kRow || formula_[value].opcode != Opcode::kWhere) return kNoValue;
    const auto [condition, then, otherwise] = formula_[value].slots;
    if (!is_constant_zero(otherwise) || formula_[condition].opcode != Opcode::kEqual) return kNoValue;

    const auto [column, selector, unused] = formula_[condition].slots;
    return is_column_number(column) && !varies_along_row(selector) ? selector : kNoValue;
  }

  /// A value that can be had by applying `fixup` to `base`, in place. The operands of `fixup` are still values.
  struct FixupMatch {
    RowFixup fixup;
    int base;
  };

  std::optional<FixupMatch> match_fixup(const Instruction& definition) const {
    const auto [first, second, third] = definition.slots;
    FixupMatch match{};
    if (definition.opcode == Opcode::kWhere) {
      match = {{RowFixup::Kind::kFillRow, first, second}, third};
    } else if (definition.opcode == Opcode::kSub && definition.dtype == DType::kF32) {
      const int selector = match_one_hot(second);
      if (selector == kNoValue) return std::nullopt;
      match = {{RowFixup::Kind::kSubtractAtColumn, selector, formula_[second].slots[1]}, first};
    } else {
      return std::nullopt;
    }
    if (varies_along_row(match.fixup.selector) || varies_along_row(match.fixup.value)) return std::nullopt;

    // The base is overwritten, so it has to be the result of a loop that nothing else reads.
    const ValueInfo& base = values_[match.base];
    const bool is_result_of_loop = varies_along_row(match.base) && arity_of(formula_[match.base].opcode) > 0 &&
                                   !is_widening(match.base) && match.base != matmul_value_;
    const bool is_private = base.uses == 1 && base.instruction == kNoValue;
    return is_result_of_loop && is_private ? std::optional(match) : std::nullopt;
  }

  /// Whether one loop should both compute the value `inner` and apply `outer` to it.
  bool can_fuse(Opcode outer, int inner, Varies varies) const {
    const Opcode inner_opcode = formula_[inner].opcode;
    if (arity_of(inner_opcode) != 2 || inner == matmul_value_ || values_[inner].varies != varies) return false;

    // If it has other uses it is then computed twice, which costs nothing beside a select or a slow function.
    const bool is_free = values_[inner].uses == 1 || outer == Opcode::kWhere || is_slow_function(outer);
    return is_free && simd_.elementwise({outer, type_of_operands(inner), inner_opcode}) != nullptr;
  }

  // ---- Emission ----

  void begin_pass() {
    code_.passes.emplace_back();
    broadcasts_.clear();
  }

  static VectorInstruction with_source(Kind kind, Varies varies, int source) {
    return {kind, varies, {source, kNoValue, kNoValue, kNoValue}};
  }

  /// The list that makes `instruction` run as often as it has to.
  std::vector<int>& schedule_for(const VectorInstruction& instruction) {
    // These two give one value for each row, but have to see all of the row for it.
    const bool reads_whole_row = instruction.kind == Kind::kReduceRow || instruction.kind == Kind::kSelectColumn;
    if (instruction.varies == Varies::kByElement || reads_whole_row) return code_.passes.back().by_element;
    return instruction.varies == Varies::kByRow ? code_.passes.back().by_row : code_.invariants;
  }

  int emit(const VectorInstruction& instruction) {
    const int index = static_cast<int>(code_.instructions.size());
    schedule_for(instruction).push_back(index);
    code_.instructions.push_back(instruction);
    return index;
  }

  /// An instruction that gives the result of the instruction `source` for each element.
  int broadcast(int source) {
    if (code_.instructions[source].varies == Varies::kByElement) return source;
    if (!broadcasts_.contains(source)) {
      broadcasts_[source] = emit(with_source(Kind::kBroadcast, Varies::kByElement, source));
    }
    return broadcasts_[source];
  }

  /// The instruction that gives `value` in the current pass. It is emitted if there is none yet.
  int instruction_for(int value) {
    if (is_widening(value)) return instruction_for(formula_[value].slots[0]);

    ValueInfo& info = values_[value];
    const bool was_emitted = info.instruction != kNoValue;

    // What varies by element lasts only for its own pass. All else stays in its register.
    const bool is_current = info.varies != Varies::kByElement || info.pass == code_.passes.size();
    if (was_emitted && is_current) return info.instruction;

    const bool is_worth_keeping = was_emitted && formula_[value].opcode != Opcode::kLoad;
    info.instruction = is_worth_keeping ? emit_reload(info.instruction) : emit_value(value);
    info.pass = code_.passes.size();
    return info.instruction;
  }

  int emit_reload(int earlier) {
    const bool is_itself_reload = code_.instructions[earlier].kind == Kind::kReload;
    const int producer = is_itself_reload ? code_.instructions[earlier].sources[0] : earlier;
    code_.instructions[producer].is_reloaded = true;
    return emit(with_source(Kind::kReload, Varies::kByElement, producer));
  }

  /// Emits what computes `value`, which is not a row reduction.
  int emit_value(int value) {
    const Instruction& definition = formula_[value];
    const Opcode opcode = definition.opcode;
    const Varies varies = values_[value].varies;

    if (value == matmul_value_) return emit({Kind::kMatmulResult, varies});
    if (opcode == Opcode::kConstant) return emit({.constant = lane_bits(definition.constant, definition.dtype)});
    if (opcode == Opcode::kBatchSize) return emit({Kind::kBatchSize});
    if (opcode == Opcode::kLoad) {
      const bool is_positions = kernel_.inputs[definition.input].tensor == kPositions;
      return emit({.kind = is_positions ? Kind::kPositions : Kind::kLoad,
                   .varies = varies,
                   .view = definition.input,
                   .stored_as = definition.dtype});
    }
    if (const std::optional<FixupMatch> match = match_fixup(definition)) return emit_with_fixup(*match);

    if (const std::optional<IdiomMatch> idiom = idioms_.match(value); idiom && varies_along_row(idiom->sources[0])) {
      std::vector<int> sources;
      for (const int source : idiom->sources) sources.push_back(instruction_for(source));
      return emit_compute(idiom->loop, varies, sources);
    }

    if (is_narrow(definition.dtype)) {  // It is a cast, which rounds.
      const LoopKind rounding = {opcode, definition.dtype};
      VectorInstruction instruction = with_source(Kind::kCompute, varies, instruction_for(definition.slots[0]));
      instruction.operation = rounding;
      instruction.loop = simd_.elementwise(rounding);
      return emit(instruction);
    }

    // Only the first operand can be fused into the loop, so a sum or product tries both orders.
    std::vector<int> operands(definition.operands().begin(), definition.operands().end());
    const bool commutes = opcode == Opcode::kAdd || opcode == Opcode::kMul;
    if (commutes && !can_fuse(opcode, operands[0], varies)) std::swap(operands[0], operands[1]);

    std::vector<int> later_sources;
    for (const int operand : std::span(operands).subspan(1)) later_sources.push_back(instruction_for(operand));
    return emit_loop(opcode, varies, operands[0], later_sources);
  }

  int emit_with_fixup(const FixupMatch& match) {
    const int selector = instruction_for(match.fixup.selector);
    const int value = instruction_for(match.fixup.value);
    const int base = emit_value(match.base);
    code_.instructions[base].fixups.push_back({match.fixup.kind, selector, value});
    return base;
  }

  /// Emits the loop that applies `opcode` to its operands. The first is given as a value, since the loop may compute it
  /// too, and the others as instructions, in `sources`.
  int emit_loop(Opcode opcode, Varies varies, int first, std::vector<int> sources) {
    const Instruction& inner = formula_[first];

    // where(a & b, x, y)  =>  where(a, where(b, x, y), y), if each comparison then shares a loop with its select.
    const auto fuses_with_select = [&](int condition) { return can_fuse(Opcode::kWhere, condition, varies); };
    if (opcode == Opcode::kWhere && inner.opcode == Opcode::kAnd &&
        std::ranges::all_of(inner.operands(), fuses_with_select)) {
      sources[0] = emit_loop(opcode, varies, inner.slots[1], sources);
      return emit_loop(opcode, varies, inner.slots[0], sources);
    }

    if (can_fuse(opcode, first, varies)) {
      sources.insert(sources.begin(), {instruction_for(inner.slots[0]), instruction_for(inner.slots[1])});
      return emit_compute({opcode, type_of_operands(first), inner.opcode}, varies, sources);
    }
    sources.insert(sources.begin(), instruction_for(first));
    return emit_compute({opcode, inner.dtype}, varies, sources);
  }

  /// Its sources are instructions.
  int emit_compute(const LoopKind& operation, Varies varies, std::span<const int> sources) {
    VectorInstruction instruction = {.kind = Kind::kCompute, .varies = varies, .operation = operation};

    // The loop itself repeats a source that varies less than the result, unless it cannot tell the rows apart.
    for (size_t i = 0; i < sources.size(); ++i) {
      const Varies source_varies = code_.instructions[sources[i]].varies;
      const bool needs_broadcast = axes_.joins_rows && source_varies == Varies::kByRow && varies == Varies::kByElement;
      instruction.sources[i] = needs_broadcast ? broadcast(sources[i]) : sources[i];
      if (!needs_broadcast && source_varies < varies) instruction.operation.repeated |= 1U << i;
    }

    instruction.loop = simd_.elementwise(instruction.operation);
    return emit(instruction);
  }

  void emit_row_reduction(int value) {
    const Instruction& reduction = formula_[value];
    const int terms = reduction.slots[0];

    // row_sum(where(column == selector, x, 0))  =>  x[selector]
    const int selector = reduction.opcode == Opcode::kRowSum ? match_one_hot(terms) : kNoValue;
    if (selector != kNoValue) {
      const int rows = broadcast(instruction_for(formula_[terms].slots[1]));
      const int columns = instruction_for(selector);
      values_[value].instruction = emit({Kind::kSelectColumn, Varies::kByRow, {rows, columns, kNoValue, kNoValue}});
      return;
    }

    VectorInstruction instruction = with_source(Kind::kReduceRow, Varies::kByRow, broadcast(instruction_for(terms)));
    instruction.operation = {combine_of(reduction.opcode)};
    values_[value].instruction = emit(instruction);
  }

  /// Every result is computed before any is stored, since an output may also be an input.
  void emit_stores() {
    std::vector<VectorInstruction> stores;
    for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
      const int view = static_cast<int>(kernel_.inputs.size()) + output;
      const bool is_once_a_row = kernel_.kind == KernelKind::kRow && strides_(view, axes_.column) == 0;
      // The store of a narrow type rounds, so the cast before it needs no loop.
      const Instruction& stored = formula_[kernel_.results[output]];
      const bool is_narrowing = stored.opcode == Opcode::kCast && is_narrow(stored.dtype);
      const int result = instruction_for(is_narrowing ? stored.slots[0] : kernel_.results[output]);
      const int source = is_once_a_row ? result : broadcast(result);

      // A load is usually only a pointer into its tensor, which the store of another output might overwrite.
      VectorInstruction& producer = code_.instructions[source];
      if (producer.kind == Kind::kLoad && kernel_.outputs.size() > 1) producer.must_copy = true;

      stores.push_back(with_source(Kind::kStore, is_once_a_row ? Varies::kByRow : Varies::kByElement, source));
      stores.back().view = view;
      stores.back().stored_as = stored.dtype;
    }
    for (const VectorInstruction& store : stores) emit(store);
  }

  const Kernel& kernel_;
  const Formula& formula_;
  const Primitives& simd_;
  Strides strides_;
  ChunkAxes axes_;
  int matmul_value_;
  IdiomMatcher idioms_;
  std::vector<ValueInfo> values_;
  /// The broadcasts of the current pass, by their source.
  std::map<int, int> broadcasts_;
  Bytecode code_;
};

}  // namespace

Bytecode translate(const Kernel& kernel, const Primitives& simd, ChunkAxes axes, int matmul_value) {
  return Translator(kernel, simd, axes, matmul_value).translate();
}

}  // namespace lazuli::cpu
