#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// It prints like one of ours, but is something else.
class Cube final : public FormulaOperation {
 public:
  Cube() : FormulaOperation("Softmax", "axis=-1", 1) {}
  Scalar formula(const Point& point) const override { return point[0] * point[0] * point[0]; }
};

Graph cube_graph() {
  Graph graph;
  const TensorRef x = graph.parameter("x", floats({2}, {2, 2}));
  graph.add_output("y", add_formula(std::make_shared<Cube>(), {x}) + softmax(x));
  graph.set_loss(sum(graph.find("y"), {0}));
  return graph;
}

TEST_CASE("a custom formula has a gradient, and is not mistaken for an operation that prints alike") {
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(cube_graph()));
    check_values(results.at("y"), {8.5, 8.5});
    check_values(results.at("x.grad"), {12, 12});
  });
}

TEST_CASE("a graph with a custom operation is not saved, and fit says so before it trains") {
  const Folder folder;
  check_error(graph_document(cube_graph()), {"custom operation \"Softmax\"", "save_arrays"});
  Trainer trainer = must(Trainer::create(cube_graph(), on_cpu().device, Sgd()));
  check_error(fit(trainer, Arrays(), {.checkpoint = folder / "checkpoint.safetensors"}),
              {"checkpoint", "custom operation"});
  CHECK(trainer.steps() == 0);
  CHECK(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace lazuli::testing
