// The optimised CPU, or the chosen device, against the reference at -O0, which shares neither its arithmetic nor the
// compiler's rewriting.
#include <cmath>
#include <cstdlib>

#include "lazuli/tests/backends/instruction_sets.h"
#include "lazuli/tests/backends/random_graph.h"

namespace lazuli::testing {
namespace {

/// The distance relative to the size of `expected`, in which elements below 0.02 count as small.
double relative_error(const Array& found, const Array& expected) {
  REQUIRE(found.type() == expected.type());
  double distance = 0;
  double size = 0;
  for (size_t i = 0; i < expected.values().size(); ++i) {
    distance += std::pow(found.values()[i] - expected.values()[i], 2);
    size += std::pow(expected.values()[i], 2) + 0.02 * 0.02;
  }
  return distance == 0 ? 0 : std::sqrt(distance / size);
}

std::vector<Setup> setups_to_compare() {
  if (const std::optional<Setup> chosen = on_chosen_device()) return {*chosen};
  std::vector<Setup> setups = {{must(open_device("cpu", {.threads = 1})), false}, on_reference()};
  for (const Device& device : cpu_of_each_instruction_set(3)) setups.push_back({device});
  return setups;
}

TEST_CASE("random graphs agree with the reference") {
  const char* const wanted = std::getenv("LAZULI_RANDOM_GRAPHS");
  const int count = wanted == nullptr ? 200 : std::stoi(wanted);
  const std::vector<Setup> setups = setups_to_compare();
  for (const Setup& setup : setups) MESSAGE("testing ", setup.device.description());
  for (int seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    const RandomGraph random(seed);
    const Arrays expected = must(Setup{on_reference().device, false}.evaluate(random.graph(), random.data()));
    for (const Setup& setup : setups) {
      CAPTURE(setup.device.description());
      const Arrays found = must(setup.evaluate(random.graph(), random.data()));
      for (const auto& result : expected) {
        CAPTURE(result.first);
        CHECK(relative_error(found.at(result.first), result.second) < 1e-4);
      }
    }
  }
}

TEST_CASE("a gradient too large for a copy per thread is divided among the threads") {
  Graph graph;
  const TensorRef hidden = sparse_matmul(graph.input("i", {kBatch, 8}, DType::kI32),
                                         graph.parameter("table", {500, 150}, Init::normal(0.3)));
  graph.set_loss(square(affine("dense", tanh(hidden), 470)));
  const Arrays data = {{"i", random_indices({300, 8}, 1, 500)}};
  const Setup many = {must(open_device("cpu", {.threads = 64}))};
  const std::string kernels = must(Trainer::create(graph, many.device, Sgd())).program().list_kernels();
  CHECK(kernels.find("spmm_transposed") > kernels.find("phase 3"));
  const Arrays found = must(many.evaluate(graph, data));
  for (const auto& [name, expected] : must(on_reference().evaluate(graph, data)))
    CHECK(relative_error(found.at(name), expected) < 1e-5);
}

}  // namespace
}  // namespace lazuli::testing
