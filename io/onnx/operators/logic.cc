// Comparisons, Boolean operators, Where and casts.
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

template <Opcode kOpcode>
Outputs translate_comparison(In in) {
  return binary(kOpcode, in[0], second_operand(in));
}

/// a > b is b < a.
template <Opcode kOpcode>
Outputs translate_swapped_comparison(In in) {
  return binary(kOpcode, second_operand(in), in[0]);
}

Outputs translate_and(In in) { return selected(in[0], second_operand(in), scalar_value(in.graph, Type::kBool, 0)); }
Outputs translate_or(In in) { return selected(in[0], scalar_value(in.graph, Type::kBool, 1), second_operand(in)); }
Outputs translate_xor(In in) { return logical_not(binary(Opcode::kEqual, in[0], second_operand(in))); }

Outputs translate_is_inf(In in) {
  // For a sign that should not be detected, compare with NaN, which equals nothing.
  const Value is_positive = binary(Opcode::kEqual, in[0], in.flag("detect_positive", true) ? INFINITY : NAN);
  const Value is_negative = binary(Opcode::kEqual, in[0], in.flag("detect_negative", true) ? -INFINITY : NAN);
  return selected(is_positive, is_positive, is_negative);
}

// "saturate" and "round_mode" affect only floats of 8 bits, which are refused.
constexpr auto kLogic = std::to_array<Operator>({
    {"And", translate_and, kOldBroadcast, Merged::kRowWise},
    {"Cast", [](In in) -> Outputs { return cast_with_rounding(in[0], in.get<Type>("to"), in.undefined); },
     "round_mode saturate to", Merged::kRowWise},
    {"CastLike", [](In in) -> Outputs { return cast_with_rounding(in[0], in[1].type(), in.undefined); },
     "round_mode saturate"},
    {"Equal", translate_comparison<Opcode::kEqual>, kOldBroadcast, Merged::kRowWise},
    {"Greater", translate_swapped_comparison<Opcode::kLess>, kOldBroadcast, Merged::kRowWise},
    {"GreaterOrEqual", translate_swapped_comparison<Opcode::kLessEqual>, "", Merged::kRowWise},
    {"IsInf", translate_is_inf, "detect_negative detect_positive", Merged::kRowWise},
    {"IsNaN", [](In in) -> Outputs { return logical_not(binary(Opcode::kEqual, in[0], in[0])); }, "", Merged::kRowWise},
    {"Less", translate_comparison<Opcode::kLess>, kOldBroadcast, Merged::kRowWise},
    {"LessOrEqual", translate_comparison<Opcode::kLessEqual>, "", Merged::kRowWise},
    {"Not", [](In in) -> Outputs { return logical_not(in[0]); }, "", Merged::kRowWise},
    {"Or", translate_or, kOldBroadcast, Merged::kRowWise},
    {"Where", [](In in) -> Outputs { return selected(in[0], in[1], in[2]); }, "", Merged::kRowWise},
    {"Xor", translate_xor, kOldBroadcast, Merged::kRowWise},
});

}  // namespace

std::span<const Operator> logic_operators() { return kLogic; }

}  // namespace lazuli::onnx_import
