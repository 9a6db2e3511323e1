#include "lazuli/compiler/passes/sample_columns.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kDepth = 75;

/// A layer of 48 columns, and indices of which `choose` may take any number of slots.
struct ChoosingGraph {
  Graph graph;
  TensorRef x;
  TensorRef product;
  TensorRef bias = graph.parameter("b", {48}, Init::uniform(1));
  TensorRef bucket = graph.input("bucket", {kBatch}, DType::kI32);
  TensorRef slots = graph.input("slots", {kBatch, 7}, DType::kI32);

  explicit ChoosingGraph(int64_t depth = kDepth)
      : x(tanh(graph.input("x", {kBatch, depth}) * graph.parameter("scale", {depth}, Init::uniform(1)))),
        product(matmul(x, graph.parameter("w", {depth, 48}, Init::uniform(0.3)))) {}

  TensorRef six_slots() const { return slice(slots, 1, 0, 6); }
  bool samples(const TensorRef& y) {
    graph.add_output("y", y);
    const std::string listing = after({sample_columns}, graph);
    CHECK(count_of("= Matmul ", listing) + count_of("= SampledMatmul ", listing) == 1);
    return count_of("= SampledMatmul ", listing) == 1;
  }
};

Arrays choices(int64_t batch) {
  return {{"x", random_floats({batch, kDepth}, 1)},
          {"bucket", random_indices({batch}, 2, 8)},
          {"slots", random_indices({batch, 7}, 3, 48)}};
}

using Choose = TensorRef (*)(ChoosingGraph&);
constexpr std::array<Choose, 4> kSampledChoices = {
    [](ChoosingGraph& g) { return take(g.product + g.bias, g.six_slots(), -3); },
    [](ChoosingGraph& g) { return take(g.product, g.six_slots()); },
    [](ChoosingGraph& g) { return select(g.bias + g.product, g.bucket, 8); },
    [](ChoosingGraph& g) { return select(g.product, g.bucket, 48); }};

TEST_CASE("the pipeline samples a layer only when it optimises") {
  ChoosingGraph g;
  g.graph.add_output("y", kSampledChoices[0](g));
  CHECK(count_of("= SampledMatmul ", on_cpu().compile(g.graph).list_operations()) == 1);
  CHECK(count_of("= SampledMatmul ", Setup{on_cpu().device, false}.compile(g.graph).list_operations()) == 0);
}

TEST_CASE("a layer of which few columns are chosen computes those alone, to the same values and gradients") {
  for (const Choose choose : kSampledChoices) {
    ChoosingGraph g;
    CHECK(g.samples(choose(g)));
    const TensorRef error = square(g.graph.find("y") - 1);
    g.graph.set_loss(sum(error, {1}) + 0.01 * sum(square(gradient(error, g.x)), {1}));
    for (const int64_t batch : {0, 1, 45}) {
      const Arrays found = must(on_any().evaluate(g.graph, choices(batch)));
      for (const auto& [name, values] : must(Setup{on_reference().device, false}.evaluate(g.graph, choices(batch))))
        check_values(found.at(name), values_of(values), 2e-5);
    }
  }
}

TEST_CASE("a bad index is the same error, whether or not the layer is sampled") {
  for (const Choose choose : kSampledChoices) {
    ChoosingGraph g;
    g.graph.add_output("y", choose(g));
    for (const int bad : {48, -2, INT32_MAX}) {
      const Arrays data = choices(5);
      data.at("bucket").set(3, bad);
      data.at("slots").set(3 * 7 + 2, bad);
      const absl::Status expected = Setup{on_reference().device, false}.evaluate(g.graph, data).status();
      check_error(expected, {"row 3"});
      CHECK(on_any().evaluate(g.graph, data).status() == expected);
    }
  }
}

TEST_CASE("wide buckets become a grouped matmul in training, on a device that has one") {
  ChoosingGraph g;
  g.graph.add_output("y", select(g.product + g.bias, g.bucket, 3));
  const Limits grouping = {.kernels = kBasicKernels | kGroupedMatmulKernel};
  CHECK(count_of("= GroupedMatmul", after({sample_columns}, g.graph, {.training = true, .limits = grouping})) == 1);
  CHECK_FALSE(changes(sample_columns, g.graph, {}, {.training = false, .limits = grouping}));
  CHECK_FALSE(changes(sample_columns, g.graph, {}, {.training = true}));

  // The loss has a gradient in it, so the three forms are each differentiated.
  const TensorRef error = square(g.graph.find("y") - 1);
  g.graph.set_loss(sum(error, {1}) + 0.01 * sum(square(gradient(error, g.x)), {1}));
  for (const int64_t batch : {0, 1, 300}) {
    const Arrays data = {{"x", random_floats({batch, kDepth}, 1)}, {"bucket", random_indices({batch}, 2, 3)}};
    const auto weights_after_step = [&](const Setup& setup) {
      Trainer trainer = must(Trainer::create(g.graph, setup.device, Sgd{.rate = 0.1}, {.optimize = setup.optimize}));
      must(trainer.bind(data));
      must(trainer.step());
      return must(trainer.parameters().get_all());
    };
    check_arrays(weights_after_step(on_cpu()), weights_after_step({on_reference().device, false}), 1e-5);
  }
}

TEST_CASE("a layer stays whole if much of it is chosen, if more of it is needed, or if it is not quite affine") {
  const std::array<Choose, 7> whole = {
      [](ChoosingGraph& g) { return take(g.product, g.slots); },
      [](ChoosingGraph& g) { return select(g.product, g.bucket, 6); },
      [](ChoosingGraph& g) { return select(g.product, g.bucket, 8) + sum(g.product, {1}, true); },
      [](ChoosingGraph& g) {
        g.graph.add_output("logits", g.product + g.bias);
        return take(g.graph.find("logits"), g.six_slots());
      },
      [](ChoosingGraph& g) { return select(g.product * g.bias, g.bucket, 8); },
      [](ChoosingGraph& g) { return select(g.product + slice(g.x, 1, 0, 48), g.bucket, 8); },
      [](ChoosingGraph& g) { return select(g.product + slice(g.bias, 0, 0, 1), g.bucket, 8); }};
  for (const Choose choose : whole) {
    ChoosingGraph g;
    CHECK_FALSE(g.samples(choose(g)));
  }
  ChoosingGraph shallow(8);
  CHECK_FALSE(shallow.samples(kSampledChoices[0](shallow)));
}

}  // namespace
}  // namespace lazuli::testing
