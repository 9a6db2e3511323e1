// Exported C against the reference, on the random graphs of the back ends' tests. $LAZULI_EXPORTED_GRAPHS is the number
// of each family.
#include <algorithm>
#include <cstdlib>

#include "lazuli/tests/export_c/compiled_network.h"
#include "lazuli/tests/random_graphs/random_graph.h"

namespace lazuli::testing {
namespace {

/// A graph with only a batch gets its first sample. Any other gets the sizes of its data.
void fix_sizes(RandomGraph& drawn) {
  const std::vector<Dim> dims = drawn.graph.dims();
  const bool takes_first_sample =
      std::ranges::all_of(dims, [](Dim dim) { return dim == kBatch; }) &&
      std::ranges::all_of(drawn.data, [](const auto& named) { return !named.second.bytes().empty(); });
  LoadOptions options;
  for (const TensorRef& input : drawn.graph.inputs()) {
    Array& values = drawn.data.at(input.name());
    if (takes_first_sample && input.shape().batched()) values = must(values.rows(0, 1));
    for (int axis = 0; axis < values.shape().rank() && !takes_first_sample; ++axis) {
      if (const Dim size = input.shape().dim(axis); !size.is_fixed())
        options.dims[std::string(size.name())] = values.shape()[axis];
    }
  }
  const Parameters parameters = must(Parameters::create(drawn.graph, on_cpu().device));
  drawn.graph = must(parse_graph(must(serialize_graph(drawn.graph, parameters)), options));
}

void check_exports(RandomGraph (*generate)(uint64_t seed)) {
  const char* const wanted = std::getenv("LAZULI_EXPORTED_GRAPHS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 5); ++seed) {
    CAPTURE(seed);
    RandomGraph drawn = generate(seed);
    fix_sizes(drawn);
    const double tolerance = drawn.dtype == DType::kF64 ? 1e-10 : (is_narrow(drawn.dtype) ? 2e-2 : 1e-4);
    check_distances(must(CompiledNetwork(drawn.graph).run(drawn.data)), must(expected_outputs(drawn.graph, drawn.data)),
                    tolerance);
  }
}

TEST_CASE("random graphs of tensors") { check_exports(random_tensor_graph); }
TEST_CASE("random sequences in all types") { check_exports(random_sequence_graph); }
TEST_CASE("random convolutional nets") { check_exports(random_convolutional_net); }
TEST_CASE("random transformers") { check_exports(random_transformer); }

}  // namespace
}  // namespace lazuli::testing
