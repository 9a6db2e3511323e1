#include "lazuli/ops/nn/spelt_out_norm.h"

#include <optional>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/nn/row_norm.h"
#include "lazuli/ops/reduction/centering.h"

namespace lazuli {
namespace {

/// Input `which` of `x`, if that is a node of `kind`. Else not valid, and so these chain.
TensorRef behind(const TensorRef& x, std::string_view kind, int which = 0) {
  if (!x.valid() || !is_operation(GraphData::node_behind(x), kind)) return {};
  return GraphData::input_of(x, which);
}

bool is_same(const TensorRef& a, const TensorRef& b) {
  return a.valid() && GraphData::node_of(a) == GraphData::node_of(b);
}

std::optional<double> scalar_in(const TensorRef& x) {
  return x.valid() && x.shape().rank() == 0 ? constant_value(GraphData::node_behind(x)) : std::nullopt;
}

/// What `x` has the mean of each row of.
TensorRef rows_behind(const TensorRef& x) {
  TensorRef rows = behind(x, "mean");
  const bool has_rows = last_size(rows.shape()) > 1;
  return has_rows && x.shape() == with_size(rows.shape(), rows.shape().rank() - 1, 1) ? rows : TensorRef();
}

bool is_square_of(const TensorRef& square, const TensorRef& x) {
  return is_same(behind(square, "square"), x) ||
         (is_same(behind(square, "mul", 0), x) && is_same(behind(square, "mul", 1), x)) ||
         (is_same(behind(square, "pow"), x) && scalar_in(behind(square, "pow", 1)) == 2);
}

TensorRef quotient_as_norm(const TensorRef& centered, const TensorRef& deviation) {
  const TensorRef sum = behind(deviation, "sqrt");
  const int first = scalar_in(behind(sum, "add", 0)) ? 1 : 0;
  const std::optional<double> epsilon = scalar_in(behind(sum, "add", 1 - first));
  if (!epsilon || !check_epsilon(*epsilon).ok() || !is_square_of(rows_behind(behind(sum, "add", first)), centered))
    return {};
  const TensorRef x = behind(centered, kCentered);
  const bool centers = is_same(rows_behind(behind(centered, kCentered, 1)), x);
  return normalize_rows(centers ? x : centered, centers, *epsilon);
}

}  // namespace

TensorRef recognize_normalization(const Rewrite& in) {
  if (is_operation(in.node, "div")) return quotient_as_norm(in[0], in[1]);
  const int factor = scalar_in(behind(in[0], "div")) == 1 ? 0 : 1;
  if (scalar_in(behind(in[factor], "div")) != 1) return {};
  return quotient_as_norm(in[1 - factor], behind(in[factor], "div", 1));
}

}  // namespace lazuli
