#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/device/kernel/recorder.h"

#include <array>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

struct Definition {
  const char* name;
  Opcode opcode;
};

/// In the order of BinaryKind.
constexpr std::array<Definition, 9> kDefinitions = {{{"add", Opcode::kAdd},
                                                     {"sub", Opcode::kSub},
                                                     {"mul", Opcode::kMul},
                                                     {"div", Opcode::kDiv},
                                                     {"minimum", Opcode::kMin},
                                                     {"maximum", Opcode::kMax},
                                                     {"pow", Opcode::kPow},
                                                     {"fmod", Opcode::kRemainder},
                                                     {"remainder", Opcode::kRemainder}}};

const Definition& definition_of(BinaryKind kind) { return kDefinitions[static_cast<size_t>(kind)]; }

/// Inputs: one operand of a minimum or maximum, the other operand, and the output's gradient. Gives the gradient of the
/// first operand at each point: all of the output's where it is chosen, half of it in a tie, and otherwise 0.
class ExtremumBackward final : public FormulaOperation {
 public:
  explicit ExtremumBackward(BinaryKind kind)
      : FormulaOperation("ExtremumBackward", Attributes{{"", definition_of(kind).name}}, 3), kind_(kind) {}

  Scalar formula(const Point& point) const override {
    const Scalar loses = kind_ == BinaryKind::kMinimum ? point[0] > point[1] : point[0] < point[1];
    return where(loses, 0, where(equal(point[0], point[1]), 0.5 * point[2], point[2]));
  }

 private:
  BinaryKind kind_;
};

TensorRef binary_gradient(BinaryKind kind, const Backward& backward) {
  const TensorRef& g = backward.gradient;
  const TensorRef& other = backward.inputs[1 - backward.which];
  // An input that was broadcast gets the sum of the gradients at all points that have read it.
  const auto summed = [&](const TensorRef& pointwise) { return sum_to(pointwise, backward.input().shape()); };

  switch (kind) {
    case BinaryKind::kAdd:
      return summed(g);
    case BinaryKind::kSub:
      return backward.which == 0 ? summed(g) : -summed(g);
    case BinaryKind::kMul:
      return summed(g * other);
    case BinaryKind::kDiv:
      return summed(backward.which == 0 ? g / other : -g * (backward.output / backward.input()));
    case BinaryKind::kPow:
    case BinaryKind::kFmod:
    case BinaryKind::kRemainder:
      return formula_gradient(std::make_shared<Binary>(kind))(backward);
    case BinaryKind::kMinimum:
    case BinaryKind::kMaximum:
      return summed(add_builtin_formula(std::make_shared<ExtremumBackward>(kind), {backward.input(), other, g}));
  }
  return {};
}

TensorRef add_binary(BinaryKind kind, const Arg& a, const Arg& b) {
  const auto gradient = [kind](const Backward& backward) { return binary_gradient(kind, backward); };
  const char* const name = definition_of(kind).name;
  const auto typed = [&](const Arg& own, const Arg& other) {
    return is_float(other.tensor().dtype()) ? own : typed_like(name, own, other);
  };
  return add_elementwise({name, {}, std::make_shared<Binary>(kind), gradient}, {typed(a, b), typed(b, a)});
}

}  // namespace

Binary::Binary(BinaryKind kind)
    : FormulaOperation("Binary", Attributes{{"", definition_of(kind).name}}, 2), kind_(kind) {}

absl::StatusOr<TensorType> Binary::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 2));
  const DType dtype = inputs[0].type.dtype;
  const bool is_logic = (kind_ == BinaryKind::kMinimum || kind_ == BinaryKind::kMaximum) && dtype == DType::kBool &&
                        inputs[1].type.dtype == dtype;
  if (!is_logic) LZ_RETURN_IF_ERROR(kind_ == BinaryKind::kPow ? expect_floats(inputs) : expect_numbers(inputs));
  LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
  return TensorType{dtype, shape};
}

bool Binary::checks_divisor(DType dtype) const {
  return !is_float(dtype) && (kind_ == BinaryKind::kDiv || definition_of(kind_).opcode == Opcode::kRemainder);
}

void Binary::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  if (checks_divisor(output.type.dtype)) {
    // Kernels can only check for finiteness.
    const Operand& divisor = inputs[1];
    const Operand marks = recorder.temporary({DType::kF32, divisor.shape()});
    recorder.map(divisor.shape(), {dense_view(divisor)}, dense_view(marks),
                 [](auto b) { return where(b[0], 0, INFINITY); });
    recorder.check_finite(marks, "an integer is divided by 0.");
    Recording::of(recorder).last_check().needs_place = true;
  }
  FormulaOperation::emit(recorder, inputs, output);
}

Scalar Binary::formula(const Point& point) const {
  const Scalar result = scalar::binary(definition_of(kind_).opcode, point[0], point[1]);
  if (kind_ != BinaryKind::kRemainder) return result;
  return where(where(point[1] < 0, result > 0, result < 0), result + point[1], result);
}

TensorRef add(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kAdd, a, b); }
TensorRef sub(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kSub, a, b); }
TensorRef mul(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMul, a, b); }
TensorRef div(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kDiv, a, b); }
TensorRef minimum(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMinimum, a, b); }
TensorRef maximum(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMaximum, a, b); }
TensorRef fmod(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kFmod, a, b); }
TensorRef remainder(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kRemainder, a, b); }
TensorRef pow(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kPow, a, b); }

}  // namespace lazuli
