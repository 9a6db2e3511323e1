#include "lazuli/tests/random_graphs/random_builder.h"

#include <cmath>

namespace lazuli::testing {

RandomBuilder::RandomBuilder(uint64_t seed, std::string_view family, const std::vector<int64_t>& batches)
    : random_(seed, family), batch_(pick(batches)) {
  result_.dtype = seed % 5 == 1 ? DType::kF64 : DType::kF32;
  note("f64", result_.dtype == DType::kF64);
  note("empty batch", batch_ == 0);
}

void RandomBuilder::note(const std::string& feature, bool condition) {
  if (condition) result_.features.insert(feature);
}

TensorRef RandomBuilder::feed(const Shape& shape, const Array& values) {
  const std::string name = "input" + std::to_string(result_.data.size());
  const DType dtype = values.dtype() == DType::kI32 ? DType::kI32 : result_.dtype;
  result_.data[name] = converted(values, dtype);
  return result_.graph.input(name, shape, dtype);
}

TensorRef RandomBuilder::noise(const Shape& shape) {
  return feed(shape, random_floats(shape.at_batch(batch_), random_.bits()));
}

TensorRef RandomBuilder::indices(const Shape& shape, int64_t limit) {
  return feed(shape, random_indices(shape.at_batch(batch_), random_.bits(), limit));
}

TensorRef RandomBuilder::parameter(const Shape& shape, double bound, double center) {
  const std::string name = "p" + std::to_string(result_.graph.parameters().size());
  const Array values = random_floats(shape, random_.bits(), center - bound, center + bound);
  return result_.graph.parameter(name, converted(values, result_.dtype));
}

TensorRef RandomBuilder::dense(const TensorRef& x, int64_t outputs) {
  const int64_t inputs = x.shape()[x.shape().rank() - 1];
  const double bound = 1.5 / std::sqrt(inputs);
  const TensorRef weight =
      one_in(4) ? transpose(parameter({outputs, inputs}, bound), {1, 0}) : parameter({inputs, outputs}, bound);
  return matmul(x, weight) + parameter({outputs});
}

RandomGraph RandomBuilder::finish_with(const TensorRef& y) {
  result_.graph.add_output("y", y);

  // The weights have random signs, so dividing by the root of their number keeps the gradients near 1. Much smaller
  // gradients would hide their errors below the tolerance.
  const int64_t elements = y.shape().elements();
  const TensorRef terms = reshape(y * noise(y.shape()), {kBatch, elements});
  result_.graph.set_loss(sum(terms, {1}) / std::sqrt(elements));
  return result_;
}

}  // namespace lazuli::testing
