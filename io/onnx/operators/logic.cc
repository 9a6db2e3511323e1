// Comparisons, logic, choices and casts.
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

template <Opcode kOpcode>
Outputs compared(In in) {
  return binary(kOpcode, in[0], second_operand(in));
}

template <Opcode kOpcode>
Outputs compared_backwards(In in) {
  return binary(kOpcode, second_operand(in), in[0]);
}

Value truth(In in, bool value) { return scalar_value(in.graph, Type::kBool, value ? 1 : 0); }

Outputs is_infinite(In in) {
  // Nothing equals NaN.
  const Value above = binary(Opcode::kEqual, in[0], in.flag("detect_positive", true) ? INFINITY : NAN);
  return selected(above, above, binary(Opcode::kEqual, in[0], in.flag("detect_negative", true) ? -INFINITY : NAN));
}

// "saturate" and "round_mode" concern only types of 8 bits, which are refused.
constexpr auto kLogic = std::to_array<Operator>({
    {"And", [](In in) -> Outputs { return selected(in[0], second_operand(in), truth(in, false)); }, kOldBroadcast,
     Merged::kRowWise},
    {"Cast", [](In in) -> Outputs { return cast_with_rounding(in[0], in.get<Type>("to")); }, "round_mode saturate to",
     Merged::kRowWise},
    {"CastLike", [](In in) -> Outputs { return cast_with_rounding(in[0], in[1].type()); }, "round_mode saturate"},
    {"Equal", compared<Opcode::kEqual>, kOldBroadcast, Merged::kRowWise},
    {"Greater", compared_backwards<Opcode::kLess>, kOldBroadcast, Merged::kRowWise},
    {"GreaterOrEqual", compared_backwards<Opcode::kLessEqual>, "", Merged::kRowWise},
    {"If", nullptr, "else_branch then_branch"},  // The translator follows the branch itself.
    {"IsInf", is_infinite, "detect_negative detect_positive", Merged::kRowWise},
    {"IsNaN", [](In in) -> Outputs { return logical_not(binary(Opcode::kEqual, in[0], in[0])); }, "", Merged::kRowWise},
    {"Less", compared<Opcode::kLess>, kOldBroadcast, Merged::kRowWise},
    {"LessOrEqual", compared<Opcode::kLessEqual>, "", Merged::kRowWise},
    {"Not", [](In in) -> Outputs { return logical_not(in[0]); }, "", Merged::kRowWise},
    {"Or", [](In in) -> Outputs { return selected(in[0], truth(in, true), second_operand(in)); }, kOldBroadcast,
     Merged::kRowWise},
    {"Where", [](In in) -> Outputs { return selected(in[0], in[1], in[2]); }, "", Merged::kRowWise},
    {"Xor", [](In in) -> Outputs { return logical_not(binary(Opcode::kEqual, in[0], second_operand(in))); },
     kOldBroadcast, Merged::kRowWise},
});

}  // namespace

std::span<const Operator> logic_operators() { return kLogic; }

}  // namespace lazuli::onnx_import
