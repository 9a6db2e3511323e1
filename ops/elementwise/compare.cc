#include "lazuli/ops/elementwise/compare.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/compare_operations.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

absl::Status expect_one_type(const Operand& a, const Operand& b) {
  if (a.type.dtype == b.type.dtype) return absl::OkStatus();
  return invalid("cannot mix %s and %s without a cast", a.type.to_string(), b.type.to_string());
}

TensorRef add_comparison(const char* name, const Arg& a, const Arg& b, Compare::Relation relation) {
  return add_elementwise({name, {}, std::make_shared<Compare>(name, relation)},
                         {typed_like(name, a, b), typed_like(name, b, a)});
}

TensorRef where_gradient(const Backward& backward) {
  if (backward.which == 0) return {};
  const TensorRef& condition = backward.inputs[0];
  const TensorRef& g = backward.gradient;
  return sum_to(backward.which == 1 ? where(condition, g, 0) : where(condition, 0, g), backward.input().shape());
}

}  // namespace

Compare::Compare(const char* name, Relation relation)
    : FormulaOperation("Compare", Attributes{{"", name}}, 2), kind_(name), relation_(relation) {}

absl::StatusOr<TensorType> Compare::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_one_type(inputs[0], inputs[1]));
  LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
  return TensorType{DType::kI32, shape};
}

absl::StatusOr<TensorType> Where::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_one_type(inputs[1], inputs[2]));
  LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
  return TensorType{inputs[1].type.dtype, shape};
}

TensorRef equal(const Arg& a, const Arg& b) { return add_comparison("equal", a, b, scalar::equal); }
TensorRef not_equal(const Arg& a, const Arg& b) {
  return add_comparison("not_equal", a, b, [](Scalar x, Scalar y) { return equal(x, y) ^ 1; });
}
TensorRef less(const Arg& a, const Arg& b) { return add_comparison("less", a, b, scalar::operator<); }
TensorRef less_equal(const Arg& a, const Arg& b) { return add_comparison("less_equal", a, b, scalar::operator<=); }
TensorRef greater(const Arg& a, const Arg& b) { return add_comparison("greater", a, b, scalar::operator>); }
TensorRef greater_equal(const Arg& a, const Arg& b) {
  return add_comparison("greater_equal", a, b, [](Scalar x, Scalar y) { return y <= x; });
}

TensorRef where(const Arg& condition, const Arg& then, const Arg& otherwise) {
  return add_elementwise({"where", {}, std::make_shared<Where>(), where_gradient},
                         {condition, typed_like("where", then, otherwise), typed_like("where", otherwise, then)});
}

}  // namespace lazuli
