#include "lazuli/ops/elementwise/binary.h"

#include <array>

#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/broadcast.h"

namespace lazuli {
namespace {

struct Definition {
  const char* name;
  Opcode opcode;
};

/// In the order of BinaryKind.
constexpr std::array<Definition, 7> kDefinitions = {{{"add", Opcode::kAdd},
                                                     {"sub", Opcode::kSub},
                                                     {"mul", Opcode::kMul},
                                                     {"div", Opcode::kDiv},
                                                     {"minimum", Opcode::kMin},
                                                     {"maximum", Opcode::kMax},
                                                     {"pow", Opcode::kPow}}};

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
      return formula_gradient(std::make_shared<Binary>(kind))(backward);
    case BinaryKind::kMinimum:
    case BinaryKind::kMaximum:
      return summed(add_builtin_formula(std::make_shared<ExtremumBackward>(kind), {backward.input(), other, g}));
  }
  return {};
}

TensorRef add_binary(BinaryKind kind, const Arg& a, const Arg& b) {
  const auto gradient = [kind](const Backward& backward) { return binary_gradient(kind, backward); };
  return add_elementwise({definition_of(kind).name, {}, std::make_shared<Binary>(kind), gradient}, {a, b});
}

}  // namespace

Binary::Binary(BinaryKind kind)
    : FormulaOperation("Binary", Attributes{{"", definition_of(kind).name}}, 2), kind_(kind) {}

Scalar Binary::formula(const Point& point) const {
  return scalar::binary(definition_of(kind_).opcode, point[0], point[1]);
}

TensorRef add(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kAdd, a, b); }
TensorRef sub(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kSub, a, b); }
TensorRef mul(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMul, a, b); }
TensorRef div(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kDiv, a, b); }
TensorRef minimum(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMinimum, a, b); }
TensorRef maximum(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kMaximum, a, b); }
TensorRef pow(const Arg& a, const Arg& b) { return add_binary(BinaryKind::kPow, a, b); }

}  // namespace lazuli
