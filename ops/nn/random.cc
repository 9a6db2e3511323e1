#include "lazuli/ops/nn/random.h"

#include <numbers>

#include "lazuli/base/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/random_bits.h"

namespace lazuli {
namespace {

TensorRef uniform_numbers(const TensorRef& like, int32_t stream) {
  const RandomHashes hashes = random_hashes(like, stream);
  const DType dtype = like.dtype();
  return add_detached(
      "Uniform", {{"", name_of(dtype)}}, dtype, {hashes.samples, hashes.elements},
      [dtype](const Point& point) { return cast(random_24_bits(point[0], point[1]), dtype) * 0x1p-24; });
}

TensorRef add_random(const char* name, bool is_normal, const Arg& like) {
  const Graph graph = like.tensor().graph();
  int32_t& streams = GraphData::of(graph).random_streams;
  const int32_t first_stream = std::exchange(streams, streams + (is_normal ? 2 : 1));
  return add_composite(name, {}, std::make_shared<RandomTensor>(is_normal, first_stream), {like});
}

}  // namespace

absl::StatusOr<TensorType> RandomTensor::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  return inputs[0].type;
}

TensorRef RandomTensor::decompose(const Decomposition& node) const {
  TensorRef uniform = uniform_numbers(node[0], stream_);
  if (!is_normal_) return uniform;

  // The transform of Box and Muller.
  const TensorRef radius = sqrt(-2 * log(1 - uniform));
  return radius * cos(2 * std::numbers::pi * uniform_numbers(node[0], stream_ + 1));
}

TensorRef random_uniform(const Arg& like) { return add_random("random_uniform", /*is_normal=*/false, like); }

TensorRef random_normal(const Arg& like) { return add_random("random_normal", /*is_normal=*/true, like); }

}  // namespace lazuli
