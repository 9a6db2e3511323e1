// Loops, branches, and sizes that depend on the data.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

StepResults add_element(const ScanStep& step) {
  const TensorRef total = step.state[0] * 2 + step.elements[0];
  return {{total}, {total + cast(step.index, DType::kF32) * 100}};
}

TEST_CASE("a scan goes either way, over a free length, and stops at its count") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, Dim("length")});
  const TensorRef start = zeros(graph, {kBatch});
  const ScanResults forward = scan({start}, {x}, add_element, {.axis = 1});
  graph.add_output("last", forward.state[0]);
  graph.add_output("forward", forward.outputs[0]);
  const TensorRef count = graph.input("count", {}, DType::kI32);
  graph.add_output("backward",
                   scan({start}, {x}, add_element, {.axis = 1, .reverse = true, .count = count}).outputs[0]);

  for_each_setup([&](const Setup& setup) {
    const Arrays found =
        must(setup.evaluate(graph, {{"x", floats({2, 3}, {1, 2, 3, 0, 1, 0})}, {"count", ints({}, {2})}}));
    check_values(found.at("last"), {11, 2});
    check_values(found.at("forward"), {1, 104, 211, 0, 101, 202});
    check_values(found.at("backward"), {5, 102, 0, 2, 101, 0});
  });
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({1, 0}, {})}, {"count", ints({}, {0})}})).at("last"), {0});
  check_error(on_cpu().evaluate(graph, {{"x", floats({1, 1}, {1})}, {"count", ints({}, {2})}}),
              {"cannot take 2 steps"});
}

TEST_CASE("a scan within a scan stacks its outputs") {
  Graph graph;
  const auto over_row = [&](const ScanStep& row) -> StepResults {
    const ScanResults inner = scan(row.state, row.elements, add_element);
    return {inner.state, inner.outputs};
  };
  graph.add_output("y", scan({graph.constant(0)}, {graph.input("x", {2, 2})}, over_row).outputs[0]);
  check_values(must(on_any().evaluate(graph, {{"x", floats({2, 2}, {1, 2, 3, 4})}})).at("y"), {1, 104, 11, 126});
}

/// Counts the steps of Collatz's sequence down to 1.
Graph collatz(int64_t max_steps) {
  Graph graph;
  const auto step = [](const Tensors& state) -> Tensors {
    const TensorRef& n = state[0];
    return {cond(n - n / 2 * 2, [&] { return Tensors{n * 3 + 1}; }, [&] { return Tensors{n / 2}; })[0], state[1] + 1};
  };
  const Tensors start = {graph.input("n", {}, DType::kI32), graph.constant(0, DType::kI32)};
  graph.add_output("steps",
                   while_loop(start, [](const Tensors& state) { return not_equal(state[0], 1); }, step, max_steps)[1]);
  return graph;
}

TEST_CASE("a while loop with a branch runs until its condition fails, or fails at its limit") {
  Program program = on_any().compile(collatz(111));
  const auto steps_from = [&](int32_t n) -> absl::StatusOr<Array> {
    LZ_RETURN_IF_ERROR(program.bind("n", ints({}, {n})));
    LZ_RETURN_IF_ERROR(program.run());
    return program.read("steps");
  };
  check_error(steps_from(0), {"111 steps"});
  check_values(must(steps_from(27)), {111});
  check_values(must(steps_from(1)), {0});
}

TEST_CASE("only the branch that is taken is computed, and it gives the size") {
  Graph graph;
  const TensorRef x = graph.input("x", {3});
  const auto logs = [&] { return Tensors{check_finite(log(x), "the logarithm")}; };
  graph.add_output("y", cond(min(x, {0}) > 0, logs, [&] { return Tensors{slice(x, 0, 0, 2)}; })[0]);
  Program program = on_any().compile(graph);
  for (const float first : {1.0F, -1.0F, 1.0F}) {
    must(program.bind("x", floats({3}, {first, 1, 1})));
    must(program.run());
    check_values(must(program.read("y")), first > 0 ? std::vector<double>{0, 0, 0} : std::vector<double>{-1, 1});
  }
}

TEST_CASE("in a graph that is cut into segments, a branch on a size is still computed only if it is taken") {
  Graph graph;
  const Dim length("length");
  TensorRef x = graph.input("x", {length, 2});
  const TensorRef twice = graph.parameter("twice", floats({2, 2}, {2, 0, 0, 2}));
  for (int layer = 0; layer < 6; ++layer) {
    x = matmul(relu(matmul(relu(x), twice)), twice);
    const auto less_second = [&] { return Tensors{x - matmul(slice(x, 0, 1, 2), twice)}; };
    x = cond(graph, length - 1, less_second, [&] { return Tensors{x / 2}; })[0];
  }
  graph.add_output("y", x);
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({1, 2}, {1, 2})}})).at("y"), {64, 128});
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({2, 2}, {3, 5, 1, 1})}})).at("y"), {4096, 12288, 0, 0});
}

TEST_CASE("mistakes in a loop are named") {
  const auto error_of = [](const std::function<StepResults(const ScanStep&)>& body, Dim length = 3) {
    Graph graph;
    scan({graph.input("x", {2})}, {}, body, {.length = length});
    return graph.status();
  };
  check_error(error_of([](const ScanStep& step) { return StepResults{{concat({step.state[0], step.state[0]}, 0)}}; }),
              {"f32[2]", "f32[4]"});
  check_error(error_of([](const ScanStep& step) { return StepResults{{nonzero(step.state[0])}}; }),
              {"a size cannot depend on a step"});
  check_error(error_of([](const ScanStep& step) { return StepResults{step.state}; }, (1 << 20) + 1), {"1048576"});

  Graph graph;
  scan({graph.input("x", {2})}, {},
       [&](const ScanStep& step) {
         graph.add_output("leaked", step.state[0] + 1);
         return StepResults{step.state};
       },
       {.length = 3});
  check_error(on_cpu().evaluate(graph, {{"x", filled({2}, 1)}}), {"depends on a step of a loop"});
}

TEST_CASE("a size from the data cannot be negative") {
  Graph graph;
  graph.add_output("y", arange(graph, size_from(graph.input("n", {}, DType::kI32), "wanted")));
  check_values(must(on_cpu().evaluate(graph, {{"n", ints({}, {2})}})).at("y"), {0, 1});
  check_error(on_cpu().evaluate(graph, {{"n", ints({}, {-2})}}), {"\"wanted\"", "-2"});
}

TEST_CASE("an LSTM gives the values of its formulas, and ignores what lies beyond each length") {
  Graph graph;
  const RecurrentCell cell = {graph.parameter("w", floats({1, 4}, {1, 2, 3, 4})),
                              graph.parameter("u", floats({1, 4}, {-1, 1, -2, 2}))};
  const RecurrentResults results =
      lstm(graph.input("x", {kBatch, 2, 1}), cell, {.lengths = graph.input("lengths", {kBatch}, DType::kI32)});
  graph.add_output("outputs", results.outputs);
  graph.add_output("cell", results.cell);

  const auto sigmoid_of = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double c1 = sigmoid_of(0.5) * std::tanh(1.5);
  const double h1 = sigmoid_of(2) * std::tanh(c1);
  const double c2 = sigmoid_of(-2 + h1) * c1 + sigmoid_of(-1 - h1) * std::tanh(-3 - 2 * h1);
  const double h2 = sigmoid_of(-4 + 2 * h1) * std::tanh(c2);
  const Arrays found =
      must(on_any().evaluate(graph, {{"x", floats({2, 2, 1}, {0.5, -1, 0.5, kNan})}, {"lengths", ints({2}, {2, 1})}}));
  check_values(found.at("outputs"), {h1, h2, h1, 0});
  check_values(found.at("cell"), {c2, c1});
}

}  // namespace
}  // namespace lazuli::testing
