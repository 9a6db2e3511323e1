#include <cmath>
#include <stdexcept>

#include "lazuli/device/kernel/formula.h"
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

TEST_CASE("the branch of a formula that is not chosen adds nothing to its gradient, even if its slope is NaN") {
  check_expression([](Scalar x) { return where(x > 1, sqrt(x - 1) * 2, x); }, {0, 2 * std::sqrt(3), 2, 2, 1, 2},
                   {1, 1 / std::sqrt(3), 1, 1, 1, 1});
  check_expression([](Scalar x) { return sigmoid(-100 * x); }, {0.5, 0, 0, 0, 0, 0}, {-25, 0, 0, 0, 0, 0});
}

/// Its text does not show the factor.
class Times final : public FormulaOperation {
 public:
  explicit Times(double factor, const char* name = "Times") : FormulaOperation(name, "", 1), factor_(factor) {}
  Scalar formula(const Point& point) const override { return point[0] * factor_; }

 private:
  double factor_;
};

TEST_CASE("custom operations that print alike are not merged, and nor are their gradients") {
  Graph graph;
  const TensorRef x = graph.input("x", {1});
  for (const int factor : {2, 3}) {
    const TensorRef y = add_formula(std::make_shared<Times>(factor), {x});
    graph.add_output(formatted("y%d", factor), y);
    graph.add_output(formatted("slope%d", factor), gradient(y, x));
  }
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", floats({1}, {5})}}));
    check_values(results.at("y2"), {10});
    check_values(results.at("y3"), {15});
    check_values(results.at("slope2"), {2});
    check_values(results.at("slope3"), {3});
  });
}

TEST_CASE("one custom object is merged with itself, and built-in operations are if every digit agrees") {
  Graph graph;
  const TensorRef x = graph.input("x", {1}, DType::kF64);
  const auto twice = std::make_shared<Times>(2);
  graph.add_output("custom", add_formula(twice, {x}) + add_formula(twice, {x}));
  graph.add_output("same", leaky_relu(x, 0.5) + leaky_relu(x, 0.5));
  graph.add_output("other", leaky_relu(x, std::nextafter(0.5, 1)));
  const std::string operations = on_cpu().compile(graph).list_operations();
  CHECK(count_of("= Times", operations) == 1);
  CHECK(count_of("leaky_relu", operations) == 2);
}

TEST_CASE("a rewrite does not take a custom operation for the built-in one of its name") {
  Graph graph;
  const TensorRef x = graph.input("x", {1, 2});
  const TensorRef tenfold = add_formula(std::make_shared<Times>(10, "sqrt"), {mean(square(x), {1}, true) + 1});
  graph.add_output("y", x / tenfold);
  for_each_setup([&](const Setup& setup) {
    check_values(must(setup.evaluate(graph, {{"x", floats({1, 2}, {2, 2})}})).at("y"), {0.04, 0.04});
  });
}

/// Reads each row from `offset` on, with these strides.
class Strided final : public DeviceOperation {
 public:
  Strided(Sizes strides, int64_t offset) : DeviceOperation("Strided"), strides_(std::move(strides)), offset_(offset) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(output.shape(), strided_view(inputs[0], strides_, offset_), dense_view(output));
  }

 private:
  Sizes strides_;
  int64_t offset_;
};

TEST_CASE("a view that would leave its tensor at any batch size is refused") {
  const auto compiled = [](const Sizes& strides, int64_t offset) {
    Graph graph;
    graph.add_output("y", add_custom(std::make_shared<Strided>(strides, offset), {graph.input("x", {kBatch, 3})}, {}));
    return Program::compile(graph, on_cpu().device).status();
  };
  must(compiled({3, -1}, 2));
  check_error(compiled({3, -1}, 1), {"Strided", "outside its tensor", "f32[batch, 3]"});
  check_error(compiled({3, 1}, 1), {"outside its tensor"});
  check_error(compiled({4, 1}, 0), {"outside its tensor"});
  check_error(compiled({1}, 0), {"a stride for each axis"});
}

TEST_CASE("a formula that reads a missing input, or computes with plain numbers alone, says so") {
  Formula formula;
  const std::array inputs = {Scalar(formula, formula.add_load(0, DType::kF32))};
  const Point point = {inputs, 0};
  CHECK_THROWS_WITH_AS(point[1], "a formula of 1 inputs has no input 1", std::out_of_range);
  CHECK_THROWS_AS(scalar::exp(2), std::invalid_argument);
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
