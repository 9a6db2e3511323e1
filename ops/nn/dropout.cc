#include "lazuli/ops/nn/dropout.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/random_bits.h"

namespace lazuli {

absl::StatusOr<TensorType> Dropout::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  if (p_ >= 0 && p_ <= 1) return inputs[0].type;
  return invalid("p must be 0 to 1, not %g", p_);
}

TensorRef Dropout::decompose(const Decomposition& node) const {
  const TensorRef& x = node[0];
  if (!node.training || p_ == 0) return x;

  const RandomHashes hashes = random_hashes(x, stream_);
  const double keep_scale = p_ < 1 ? 1 / (1 - p_) : 0;
  const auto formula = make_formula("Dropout", {{"p", p_}}, 3, x.dtype(), [p = p_, keep_scale](const Point& point) {
    const Scalar is_dropped = random_24_bits(point[1], point[2]) < std::round(p * 0x1p24);
    return where(is_dropped, 0, point[0] * keep_scale);
  });
  return add_elementwise({.primitive = formula, .gradient = formula_gradient(formula)},
                         {x, hashes.samples, hashes.elements});
}

TensorRef dropout(const Arg& x, double p) {
  const int32_t stream = GraphData::of(x.tensor().graph()).random_streams++;
  return add_composite("dropout", {{"p", p}}, std::make_shared<Dropout>(p, stream), {x});
}

}  // namespace lazuli
