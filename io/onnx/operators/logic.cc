// Comparisons, logic, choices and casts.
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

template <Opcode kOpcode>
Outputs compared(In in) {
  return computed(kOpcode, in[0], second_operand(in));
}

template <Opcode kOpcode>
Outputs compared_backwards(In in) {
  return computed(kOpcode, second_operand(in), in[0]);
}

Value truth(In in, bool value) { return scalar_value(in.graph, Type::kBool, value ? 1 : 0); }

Outputs is_infinite(In in) {
  // Nothing equals NaN.
  const Value above = computed(Opcode::kEqual, in[0], in.flag("detect_positive", true) ? INFINITY : NAN);
  return chosen(above, above, computed(Opcode::kEqual, in[0], in.flag("detect_negative", true) ? -INFINITY : NAN));
}

// "saturate" and "round_mode" concern only types of 8 bits, which are refused.
constexpr auto kLogic = std::to_array<Operator>({
    {"And", [](In in) -> Outputs { return chosen(in[0], second_operand(in), truth(in, false)); }, kOldBroadcast,
     Merged::kKeeps},
    {"Cast", [](In in) -> Outputs { return cast_and_rounded(in[0], in.get<Type>("to")); }, "round_mode saturate to",
     Merged::kKeeps},
    {"CastLike", [](In in) -> Outputs { return cast_and_rounded(in[0], in[1].type()); }, "round_mode saturate"},
    {"Equal", compared<Opcode::kEqual>, kOldBroadcast, Merged::kKeeps},
    {"Greater", compared_backwards<Opcode::kLess>, kOldBroadcast, Merged::kKeeps},
    {"GreaterOrEqual", compared_backwards<Opcode::kLessEqual>, "", Merged::kKeeps},
    {"If", nullptr, "else_branch then_branch"},  // The translator follows the branch itself.
    {"IsInf", is_infinite, "detect_negative detect_positive", Merged::kKeeps},
    {"IsNaN", [](In in) -> Outputs { return negated(computed(Opcode::kEqual, in[0], in[0])); }, "", Merged::kKeeps},
    {"Less", compared<Opcode::kLess>, kOldBroadcast, Merged::kKeeps},
    {"LessOrEqual", compared<Opcode::kLessEqual>, "", Merged::kKeeps},
    {"Not", [](In in) -> Outputs { return negated(in[0]); }, "", Merged::kKeeps},
    {"Or", [](In in) -> Outputs { return chosen(in[0], truth(in, true), second_operand(in)); }, kOldBroadcast,
     Merged::kKeeps},
    {"Where", [](In in) -> Outputs { return chosen(in[0], in[1], in[2]); }, "", Merged::kKeeps},
    {"Xor", [](In in) -> Outputs { return negated(computed(Opcode::kEqual, in[0], second_operand(in))); },
     kOldBroadcast, Merged::kKeeps},
});

}  // namespace

std::span<const Operator> logic_operators() { return kLogic; }

}  // namespace lazuli::onnx_import
