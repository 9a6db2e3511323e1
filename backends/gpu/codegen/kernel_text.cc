#include "lazuli/backends/gpu/codegen/kernel_text.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "lazuli/base/format.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli::gpu {
namespace {

const char* pattern_of_cast(DType from, DType to) {
  if (from == DType::kF16) return "from_f16($a)";
  if (from == DType::kBf16) return "from_bf16($a)";
  if (to == DType::kF16) return "to_f16($a)";
  if (to == DType::kBf16) return "to_bf16($a)";
  if (to == DType::kBool) return "$a != 0";
  return is_float(from) && !is_float(to) ? "TO_INTEGER_$T($a)" : "($T)$a";
}

/// The spelling of an opcode, with $a, $b and $c for the operands, $T for the type of the result, and $U for its
/// unsigned form. source.cc defines the helpers that neither language has. Integer arithmetic is unsigned, since that
/// wraps around.
const char* pattern_of(const lz_instruction& instruction, DType operands) {
  const bool takes_integers = !is_float(operands);
  // clang-format off
  switch (opcode_of(instruction)) {
    case Opcode::kBatchSize: return "($T)batch";
    case Opcode::kNeg: return "-$a";
    case Opcode::kAbs: return "fabs($a)";
    case Opcode::kFloor: return "floor($a)";
    case Opcode::kRound: return "rint($a)";
    case Opcode::kCast: return pattern_of_cast(operands, dtype_of(instruction));
    case Opcode::kSqrt: return "sqrt($a)";
    case Opcode::kExp: return "exp($a)";
    case Opcode::kLog: return "log($a)";
    case Opcode::kSin: return "sin($a)";
    case Opcode::kCos: return "cos($a)";
    case Opcode::kTanh: return "tanh($a)";
    case Opcode::kErf: return "erf($a)";
    case Opcode::kAdd: return takes_integers ? "($T)(($U)$a + ($U)$b)" : "$a + $b";
    case Opcode::kSub: return takes_integers ? "($T)(($U)$a - ($U)$b)" : "$a - $b";
    case Opcode::kMul: return takes_integers ? "($T)(($U)$a * ($U)$b)" : "$a * $b";
    case Opcode::kDiv: return takes_integers ? "$b == 0 ? 0 : $b == -1 ? ($T)(0 - ($U)$a) : $a / $b" : "$a / $b";
    case Opcode::kMin: return takes_integers ? "$a < $b ? $a : $b" : "minimum_$T($a, $b)";
    case Opcode::kMax: return takes_integers ? "$a > $b ? $a : $b" : "maximum_$T($a, $b)";
    case Opcode::kRemainder: return takes_integers ? "$b == 0 || $b == -1 ? 0 : $a % $b" : "fmod($a, $b)";
    case Opcode::kPow: return "pow($a, $b)";
    case Opcode::kLess: return "$a < $b";
    case Opcode::kLessEqual: return "$a <= $b";
    case Opcode::kEqual: return "$a == $b";
    case Opcode::kAnd: return "$a & $b";
    case Opcode::kOr: return "$a | $b";
    case Opcode::kXor: return "$a ^ $b";
    case Opcode::kShiftRight: return "($T)(($U)$a >> ($b & (8 * sizeof($T) - 1)))";
    case Opcode::kWhere: return "$a ? $b : $c";

    // These have no pattern. expression() writes the first two, and the row skeleton the next two. A matmul's result is
    // read only by an epilogue, and this back end takes none.
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kRowSum: case Opcode::kRowMax: case Opcode::kProduct:
      break;
  }
  // clang-format on
  return "opcode_without_pattern";
}

}  // namespace

std::string fill(const char* skeleton, std::initializer_list<Filling> fillings) {
  std::vector<std::pair<absl::string_view, absl::string_view>> pairs;
  for (const Filling& filling : fillings) pairs.emplace_back(filling.placeholder, filling.text);
  return absl::StrReplaceAll(skeleton, pairs);
}

const char* type_text(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kF32: return "float";
    case DType::kI32: return "int";
    case DType::kF64: return "double";
    case DType::kI64: return "i64";
    case DType::kF16:
    case DType::kBf16: return "unsigned short";
    case DType::kI8: return "signed char";
    case DType::kU8:
    case DType::kBool: return "unsigned char";
  }
  // clang-format on
  __builtin_unreachable();
}

std::string constant_text(Exact value, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return formatted("FLOAT_FROM_BITS(%#xu /* %.9g */)", std::bit_cast<uint32_t>(static_cast<float>(value)), value);
    case DType::kI32:
    case DType::kI8:
    case DType::kU8:
    case DType::kBool:
      return formatted("(int)%d", static_cast<int32_t>(value));
    case DType::kI64:
      return formatted("(i64)%#xul", static_cast<uint64_t>(static_cast<int64_t>(value)));
    case DType::kF16:
      return formatted("%#x", cast_element<Float16>(value).bits);
    case DType::kBf16:
      return formatted("%#x", cast_element<BFloat16>(value).bits);
    case DType::kF64:
      return formatted("DOUBLE_FROM_BITS((i64)%#xul /* %.17g */)", std::bit_cast<uint64_t>(static_cast<double>(value)),
                       value);
  }
  __builtin_unreachable();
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
  Count count = {.batched = kernel_.batched != 0 && !axes.empty() && axes[0] == 0, .varies = kernel_.sizes_vary != 0};
  for (const int axis : axes) count.factor *= kernel_.extents[axis];
  return count;
}

std::string KernelText::coordinates(const Axes& axes, const char* number) const {
  std::vector<std::string> declarations(axes.size());
  int64_t inner = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t extent = kernel_.extents[axes[i]];
    // Division by a constant is cheaper without a sign. The outermost coordinate needs no remainder.
    declarations[i] = formatted("const i64 c%d = (u64)%s / %s", axes[i], number, size(inner));
    absl::StrAppend(&declarations[i], i == 0 ? ";" : absl::StrCat(" % ", size(extent), ";"));
    inner *= extent;
  }
  return absl::StrJoin(declarations, "\n");
}

std::string KernelText::position(const lz_view& view, bool indexed) const {
  std::vector<std::string> terms;
  for (int axis = 0; axis < kernel_.rank; ++axis) {
    if (view.strides[axis] != 0) terms.push_back(absl::StrCat("c", axis, " * ", size(view.strides[axis])));
  }
  if (indexed) terms.push_back(absl::StrCat("(i64)index * ", size(kernel_.index_step)));
  return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
}

std::string KernelText::input(int which, bool indexed) const {
  const lz_view& view = kernel_.inputs[which];
  if (view.tensor == LZ_POSITIONS)
    return absl::StrCat("(int)(", size(view.offset), " + ", position(view, indexed), ")");
  const std::string element = absl::StrCat("in", which, "[", position(view, indexed), "]");
  const bool is_widened = indexed && is_narrow(dtype_of(view));
  return is_widened ? fill(pattern_of_cast(dtype_of(view), DType::kF32), {{"$a", element}}) : element;
}

std::string KernelText::output(int which, bool indexed) const {
  return absl::StrCat("out", which, "[", position(kernel_.outputs[which], indexed), "]");
}

std::string KernelText::store(int which, const std::string& value) const {
  return absl::StrCat(output(which), kernel_.outputs[which].accumulate != 0 ? " += " : " = ", value, ";");
}

std::string KernelText::index() const {
  return absl::StrCat("const int index = ", input(0), ";\nconst bool present = index >= 0 && index <= ", last_index(),
                      ";");
}

std::string KernelText::constant(const lz_instruction& instruction) const {
  const DType dtype = dtype_of(instruction);
  const Exact number = dtype == DType::kI64 ? static_cast<Exact>(lz_i64_constant(&instruction)) : instruction.constant;

  // Any other may come from a size, as the divisor of a mean does.
  const bool stays = number == 0 || std::abs(number) == 1 || !std::isfinite(number) || is_narrow(dtype);
  if (kernel_.sizes_vary == 0 || stays) return constant_text(number, dtype);
  if (dtype == DType::kF32)
    return absl::StrCat("FLOAT_FROM_BITS((unsigned)", size(std::bit_cast<uint32_t>(static_cast<float>(number))), ")");
  if (dtype == DType::kF64)
    return absl::StrCat("DOUBLE_FROM_BITS((i64)", size(std::bit_cast<int64_t>(instruction.constant)), ")");
  return absl::StrCat("(", type_text(dtype), ")", size(static_cast<int64_t>(number)));
}

std::string KernelText::expression(const lz_instruction& instruction) const {
  const DType dtype = dtype_of(instruction);
  if (instruction.opcode == LZ_CONSTANT) return constant(instruction);
  if (instruction.opcode == LZ_LOAD) return input(instruction.input);
  const auto [a, b, c] = instruction.operands;
  return fill(pattern_of(instruction, a >= 0 ? dtype_of(kernel_.instructions[a]) : dtype),
              {{"$a", value(a)},
               {"$b", value(b)},
               {"$c", value(c)},
               {"$T", type_text(dtype)},
               {"$U", dtype == DType::kI64 ? "u64" : "unsigned"}});
}

std::string KernelText::values(std::span<const int32_t> wanted) const {
  std::vector<bool> needed(kernel_.instruction_count);
  for (const int index : wanted) needed[index] = true;

  // Going backwards finds the operands of each value before they are reached.
  std::vector<std::string> declarations;
  for (int index = kernel_.instruction_count - 1; index >= 0; --index) {
    const lz_instruction& instruction = kernel_.instructions[index];
    if (!needed[index] || reduces_row(opcode_of(instruction))) continue;
    for (const int operand : instruction.operands) {
      if (operand >= 0) needed[operand] = true;
    }
    declarations.push_back(absl::StrCat("const ", type_text(dtype_of(instruction)), " ", value(index), " = ",
                                        expression(instruction), ";"));
  }
  return absl::StrJoin(declarations.rbegin(), declarations.rend(), "\n");
}

}  // namespace lazuli::gpu
