#include "lazuli/compiler/rewrite/operation_patterns.h"

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/compare_operations.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/reduction/reduce.h"

namespace lazuli::match {
namespace {

Pattern commutative(BinaryKind kind, const Pattern& a, const Pattern& b) {
  return Pattern::any_of({operation<Binary>(kind, {a, b}), operation<Binary>(kind, {b, a})});
}

std::optional<double> scalar_value(const TensorRef& tensor) {
  return tensor.shape().rank() == 0 ? constant_value(GraphData::node_behind(tensor)) : std::nullopt;
}

}  // namespace

Pattern add(const Pattern& a, const Pattern& b) { return commutative(BinaryKind::kAdd, a, b); }
Pattern mul(const Pattern& a, const Pattern& b) { return commutative(BinaryKind::kMul, a, b); }
Pattern sub(const Pattern& a, const Pattern& b) { return operation<Binary>(BinaryKind::kSub, {a, b}); }
Pattern div(const Pattern& a, const Pattern& b) { return operation<Binary>(BinaryKind::kDiv, {a, b}); }
Pattern sqrt(const Pattern& x) { return operation<Unary>(UnaryKind::kSqrt, {x}); }
Pattern matmul(const Pattern& a, const Pattern& b) { return operation<Matmul>({a, b}); }
Pattern equal(const Pattern& a, const Pattern& b) { return operation<Compare>("equal", {a, b}); }
Pattern not_equal(const Pattern& a, const Pattern& b) { return operation<Compare>("not_equal", {a, b}); }
Pattern where(const Pattern& condition, const Pattern& then, const Pattern& otherwise) {
  return operation<Where>({condition, then, otherwise});
}

Pattern square(const Pattern& x) {
  const auto has_equal_inputs = [](const TensorRef& product) {
    const Node& node = GraphData::node_behind(product);
    return node.inputs[0] == node.inputs[1];
  };
  return Pattern::any_of({operation<Unary>(UnaryKind::kSquare, {x}),
                          operation<Binary>(BinaryKind::kMul, {x, Pattern::anything()}).where(has_equal_inputs),
                          operation<Binary>(BinaryKind::kPow, {x, scalar(2)})});
}

Pattern mean(const Pattern& x) { return operation<Reduce>(ReduceKind::kMean, {x}); }

Pattern row_mean(const Pattern& x) {
  return mean(x).where([](const TensorRef& average) {
    const Shape rows = GraphData::input_of(average, 0).shape();
    return last_size(rows) > 1 && average.shape() == with_size(rows, rows.rank() - 1, 1);
  });
}

Pattern scalar(const Variable& variable) {
  return Pattern(variable).where([](const TensorRef& tensor) { return scalar_value(tensor).has_value(); });
}

Pattern scalar(double value) {
  return Pattern::anything().where([value](const TensorRef& tensor) { return scalar_value(tensor) == value; });
}

Pattern used_once(const GraphRewriter& rewriter, const Pattern& pattern) {
  return pattern.where([&rewriter](const TensorRef& tensor) { return rewriter.has_one_use(tensor); });
}

}  // namespace lazuli::match

namespace lazuli {

bool is_addition(const Node& node) {
  const auto* const binary = operation_as<Binary>(node);
  return binary != nullptr && binary->kind() == BinaryKind::kAdd;
}

}  // namespace lazuli
