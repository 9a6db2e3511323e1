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

class Expression final : public FormulaOperation {
 public:
  explicit Expression(Scalar (*body)(Scalar)) : FormulaOperation("Expression", "", 1, /*row_axis=*/-1), body_(body) {}
  Scalar formula(const Point& point) const override { return body_(point[0]); }

 private:
  Scalar (*body_)(Scalar);
};

void check_expression(Scalar (*body)(Scalar), const std::vector<double>& y, const std::vector<double>& gradient) {
  Graph graph;
  const TensorRef x = graph.parameter("x", floats({2, 3}, {0, 4, 2, 2, 1, 2}));
  graph.add_output("y", add_formula(std::make_shared<Expression>(body), {x}));
  graph.set_loss(graph.find("y"));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph));
    check_values(results.at("y"), y);
    check_values(results.at("x.grad"), gradient);
  });
}

TEST_CASE("a gradient passes through the maximum of a row, and ties share it") {
  // With a sum of s and a maximum of m, each has 1/m, and the maxima share -s/m².
  check_expression([](Scalar x) { return x / row_max(x); }, {0, 1, 0.5, 1, 0.5, 1},
                   {0.25, -0.125, 0.25, -0.125, 0.5, -0.125});
}

TEST_CASE("a formula's condition may be a float or a plain number") {
  check_expression(
      [](Scalar x) { return where(x, where(1, x * x, x), where(x >= 0, scalar::cast(7.5, DType::kI32), x)); },
      {7, 16, 4, 4, 1, 4}, {0, 8, 4, 4, 2, 4});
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
