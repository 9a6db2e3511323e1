#include "lazuli/ops/linear/affine.h"

#include <cmath>
#include <string>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {

Affine::Affine(Graph graph, std::string_view name, int64_t inputs, int64_t outputs, DType dtype, Caller caller)
    : weight_(graph.parameter(std::string(name) + ".weight", {inputs, outputs}, Init::uniform(1 / std::sqrt(inputs)),
                              dtype, caller)),
      bias_(graph.parameter(std::string(name) + ".bias", {outputs}, {}, dtype, caller)) {}

TensorRef Affine::operator()(const Arg& x) const { return matmul(x, weight_) + bias_; }
TensorRef Affine::sparse(const Arg& indices) const { return sparse_matmul(indices, weight_) + bias_; }

TensorRef affine(std::string_view name, const Arg& x, int64_t outputs) {
  const Graph graph = x.tensor().graph();
  const Shape shape = x.tensor().shape();
  if (shape.rank() < 2) {
    return GraphData::of(graph).fail("affine", invalid("x needs at least 2 axes, unlike %s", shape.to_string()),
                                     x.caller());
  }
  return Affine(graph, name, last_size(shape), outputs, x.tensor().dtype(), x.caller())(x);
}

}  // namespace lazuli
