// Exported C against the reference, on the random graphs of the back ends' tests. $LAZULI_EXPORTED_GRAPHS is the number
// of each family.
#include <algorithm>
#include <cstdlib>

#include "lazuli/tests/export_c/compiled_network.h"
#include "lazuli/tests/random_graphs/random_graph.h"

namespace lazuli::testing {
namespace {

/// Gives the free dimensions the sizes of the data, and returns that of the batch. An empty one is fixed as the others
/// are.
int64_t fix_sizes(RandomGraph& drawn) {
  LoadOptions options;
  for (const TensorRef& input : drawn.graph.inputs()) {
    const Shape& given = drawn.data.at(input.name()).shape();
    for (int axis = 0; axis < given.rank(); ++axis) {
      if (const Dim size = input.shape().dim(axis); !size.is_fixed())
        options.dims[std::string(size.name())] = given[axis];
    }
  }
  const int64_t batch = options.dims.at("batch");
  if (batch > 0) options.dims.erase("batch");

  const Parameters parameters = must(Parameters::create(drawn.graph, on_cpu().device));
  drawn.graph = must(parse_graph(must(serialize_graph(drawn.graph, parameters)), options));
  return std::max<int64_t>(batch, 1);
}

void check_exports(RandomGraph (*generate)(uint64_t seed)) {
  const char* const wanted = std::getenv("LAZULI_EXPORTED_GRAPHS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 5); ++seed) {
    CAPTURE(seed);
    RandomGraph drawn = generate(seed);
    const int64_t batch = fix_sizes(drawn);
    const double tolerance = drawn.dtype == DType::kF64 ? 1e-10 : (is_narrow(drawn.dtype) ? 2e-2 : 1e-4);
    check_distances(must(CompiledNetwork(drawn.graph, {.batch = batch}).run(drawn.data)),
                    must(expected_outputs(drawn.graph, drawn.data)), tolerance);
  }
}

TEST_CASE("random graphs of tensors") { check_exports(random_tensor_graph); }
TEST_CASE("random sequences in all types") { check_exports(random_sequence_graph); }
TEST_CASE("random convolutional nets") { check_exports(random_convolutional_net); }
TEST_CASE("random transformers") { check_exports(random_transformer); }

}  // namespace
}  // namespace lazuli::testing
