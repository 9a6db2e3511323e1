#include "lazuli/ops/shape/zeros.h"

#include "lazuli/graph/basic_operations.h"

namespace lazuli {

TensorRef zeros(const Graph& graph, const Shape& shape, DType dtype, Caller caller) {
  const TensorType type = {dtype, shape};
  return add_source(graph, {"zeros", {{"shape", shape.sizes()}, {"dtype", name_of(dtype)}}, make_constant(0, type)},
                    type, caller);
}

}  // namespace lazuli
