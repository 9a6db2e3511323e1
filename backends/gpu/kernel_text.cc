#include "lazuli/backends/gpu/kernel_text.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

/// With $a, $b and $c for the operands, and $T for the type of the result. source.cc has the functions that neither
/// language brings.
const char* pattern_of(const lz_instruction& instruction, bool takes_integers) {
  // clang-format off
  switch (instruction.opcode) {
    case LZ_BATCH_SIZE: return "($T)batch";
    case LZ_NEG: return "-$a";
    case LZ_ABS: return "fabs($a)";
    case LZ_FLOOR: return "floor($a)";
    case LZ_ROUND: return "rint($a)";
    case LZ_CAST: return instruction.dtype != LZ_I32 || takes_integers ? "($T)$a" : "TO_INTEGER($a)";
    case LZ_SQRT: return "sqrt($a)";
    case LZ_EXP: return "exp($a)";
    case LZ_LOG: return "log($a)";
    case LZ_SIN: return "sin($a)";
    case LZ_COS: return "cos($a)";
    case LZ_TANH: return "tanh($a)";
    case LZ_ERF: return "erf($a)";
    case LZ_ADD: return takes_integers ? "(int)((unsigned)$a + (unsigned)$b)" : "$a + $b";
    case LZ_SUB: return takes_integers ? "(int)((unsigned)$a - (unsigned)$b)" : "$a - $b";
    case LZ_MUL: return takes_integers ? "(int)((unsigned)$a * (unsigned)$b)" : "$a * $b";
    case LZ_DIV: return takes_integers ? "quotient($a, $b)" : "$a / $b";
    case LZ_MIN: return takes_integers ? "$a < $b ? $a : $b" : "minimum_$T($a, $b)";
    case LZ_MAX: return takes_integers ? "$a > $b ? $a : $b" : "maximum_$T($a, $b)";
    case LZ_POW: return "pow($a, $b)";
    case LZ_LESS: return "$a < $b";
    case LZ_LESS_EQUAL: return "$a <= $b";
    case LZ_EQUAL: return "$a == $b";
    case LZ_AND: return "$a & $b";
    case LZ_OR: return "$a | $b";
    case LZ_XOR: return "$a ^ $b";
    case LZ_SHIFT_RIGHT: return "(int)((unsigned)$a >> ($b & 31))";
    case LZ_WHERE: return "$a ? $b : $c";
    default: return "unknown_opcode";
  }
  // clang-format on
}

}  // namespace

std::string fill(const char* skeleton, std::initializer_list<Filling> fillings) {
  std::vector<std::pair<absl::string_view, absl::string_view>> pairs;
  for (const Filling& filling : fillings) pairs.emplace_back(filling.placeholder, filling.text);
  return absl::StrReplaceAll(skeleton, pairs);
}

const char* type_text(int dtype) {
  if (dtype == LZ_I32) return "int";
  return dtype == LZ_F32 ? "float" : "double";
}

std::string constant_text(double value, int dtype) {
  if (dtype == LZ_I32) return formatted("(int)%d", static_cast<int32_t>(value));
  if (dtype == LZ_F64)
    return formatted("DOUBLE_FROM_BITS((i64)%#xul /* %.17g */)", std::bit_cast<uint64_t>(value), value);
  return formatted("FLOAT_FROM_BITS(%#xu /* %.9g */)", std::bit_cast<uint32_t>(static_cast<float>(value)), value);
}

Axes KernelText::axes_where(absl::FunctionRef<bool(int axis)> wanted) const {
  Axes axes;
  for (int axis = 0; axis < kernel_.rank; ++axis) {
    if (wanted(axis)) axes.push_back(axis);
  }
  return axes;
}

Axes KernelText::all_axes() const {
  return axes_where([](int) { return true; });
}

Count KernelText::count(const Axes& axes) const {
  Count count = {.batched = kernel_.batched != 0 && !axes.empty() && axes[0] == 0};
  for (const int axis : axes) count.factor *= kernel_.extents[axis];
  return count;
}

std::string KernelText::coordinates(const Axes& axes, const char* number) const {
  std::vector<std::string> declarations(axes.size());
  int64_t inner = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t extent = kernel_.extents[axes[i]];
    // Unsigned division by a constant is the cheaper.
    declarations[i] = formatted("const i64 c%d = (u64)%s / %d", axes[i], number, inner);
    absl::StrAppend(&declarations[i], i == 0 ? ";" : absl::StrCat(" % ", extent, ";"));
    inner *= extent;
  }
  return absl::StrJoin(declarations, "\n");
}

std::string KernelText::position(const lz_view& view, bool indexed) const {
  std::vector<std::string> terms;
  for (int axis = 0; axis < kernel_.rank; ++axis) {
    if (view.strides[axis] != 0) terms.push_back(absl::StrCat("c", axis, " * ", view.strides[axis]));
  }
  if (indexed) terms.push_back(absl::StrCat("(i64)index * ", kernel_.index_step));
  return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
}

std::string KernelText::input(int which, bool indexed) const {
  const lz_view& view = kernel_.inputs[which];
  if (view.tensor == LZ_POSITIONS) return absl::StrCat("(int)(", view.offset, " + ", position(view, indexed), ")");
  return absl::StrCat("in", which, "[", position(view, indexed), "]");
}

std::string KernelText::output(int which, bool indexed) const {
  return absl::StrCat("out", which, "[", position(kernel_.outputs[which], indexed), "]");
}

std::string KernelText::store(int which, const std::string& value) const {
  return absl::StrCat(output(which), kernel_.outputs[which].accumulate != 0 ? " += " : " = ", value, ";");
}

std::string KernelText::index() const {
  return absl::StrCat("const int index = ", input(0), ";\nconst bool present = index >= 0 && index <= ",
                      std::min<int64_t>(kernel_.index_limit - 1, INT32_MAX), ";");
}

std::string KernelText::expression(const lz_instruction& instruction) const {
  if (instruction.opcode == LZ_CONSTANT) return constant_text(instruction.constant, instruction.dtype);
  if (instruction.opcode == LZ_LOAD) return input(instruction.input);
  const auto [a, b, c] = instruction.operands;
  return fill(pattern_of(instruction, a >= 0 && kernel_.instructions[a].dtype == LZ_I32),
              {{"$a", value(a)}, {"$b", value(b)}, {"$c", value(c)}, {"$T", type_text(instruction.dtype)}});
}

std::string KernelText::values(std::span<const int32_t> wanted) const {
  std::vector<bool> needed(kernel_.instruction_count);
  for (const int index : wanted) needed[index] = true;
  std::vector<std::string> declarations;
  for (int index = kernel_.instruction_count - 1; index >= 0; --index) {
    const lz_instruction& instruction = kernel_.instructions[index];
    if (!needed[index] || reduces_row(instruction)) continue;
    for (const int operand : instruction.operands) {
      if (operand >= 0) needed[operand] = true;
    }
    declarations.push_back(
        absl::StrCat("const ", type_text(instruction.dtype), " ", value(index), " = ", expression(instruction), ";"));
  }
  return absl::StrJoin(declarations.rbegin(), declarations.rend(), "\n");
}

}  // namespace lazuli::gpu
