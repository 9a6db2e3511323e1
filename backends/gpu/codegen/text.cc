#include "lazuli/backends/gpu/codegen/text.h"

#include <absl/strings/str_replace.h>

#include <bit>
#include <vector>

#include "lazuli/base/format.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli::gpu {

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

const char* vector_type_text(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kF32: return "float4";
    case DType::kI32: return "int4";
    case DType::kF64:
    case DType::kI64: return nullptr;
    case DType::kF16:
    case DType::kBf16: return "ushort4";
    case DType::kI8: return "char4";
    case DType::kU8:
    case DType::kBool: return "uchar4";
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

const char* pattern_of_cast(DType from, DType to) {
  if (from == DType::kF16) return "from_f16($a)";
  if (from == DType::kBf16) return "from_bf16($a)";
  if (to == DType::kF16) return "to_f16($a)";
  if (to == DType::kBf16) return "to_bf16($a)";
  if (to == DType::kBool) return "$a != 0";
  return is_float(from) && !is_float(to) ? "TO_INTEGER_$T($a)" : "($T)$a";
}

// helpers.cc defines what neither language has. Integer arithmetic is unsigned, since that wraps around.
const char* pattern_of(const lz_instruction& instruction, DType operands) {
  const bool takes_integers = !is_float(operands);
  // clang-format off
  switch (opcode_of(instruction)) {
    case Opcode::kBatchSize: return "($T)whole_batch";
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

    case Opcode::kProduct: return "total[e]";

    // These have no pattern. KernelText writes the first two, and the row skeleton the others.
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kRowSum: case Opcode::kRowMax:
      break;
  }
  // clang-format on
  return "opcode_without_pattern";
}

}  // namespace lazuli::gpu
