#include "lazuli/ops/elementwise/bitwise.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {
namespace {

/// Inputs: a, b.
class Bitwise final : public FormulaOperation {
 public:
  explicit Bitwise(Opcode opcode)
      : FormulaOperation("Bitwise", Attributes{{"", name_of(opcode)}}, 2), opcode_(opcode) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    const DType dtype = inputs[0].type.dtype;
    if (is_float(dtype) || inputs[1].type.dtype != dtype)
      return invalid("it takes integers of one type, not %s and %s", inputs[0].type.to_string(),
                     inputs[1].type.to_string());
    LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
    return TensorType{dtype, shape};
  }

  Scalar formula(const Point& point) const override { return binary(opcode_, point[0], point[1]); }

 private:
  Opcode opcode_;
};

TensorRef add_bitwise(const char* name, Opcode opcode, const Arg& a, const Arg& b) {
  return add_elementwise({name, {}, std::make_shared<Bitwise>(opcode)},
                         {typed_like(name, a, b), typed_like(name, b, a)});
}

}  // namespace

TensorRef bitwise_and(const Arg& a, const Arg& b) { return add_bitwise("bitwise_and", Opcode::kAnd, a, b); }
TensorRef bitwise_or(const Arg& a, const Arg& b) { return add_bitwise("bitwise_or", Opcode::kOr, a, b); }
TensorRef bitwise_xor(const Arg& a, const Arg& b) { return add_bitwise("bitwise_xor", Opcode::kXor, a, b); }

}  // namespace lazuli
