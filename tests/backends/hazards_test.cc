// Graphs in which fusing kernels, reading through a copy or writing in place is tempting, and would be wrong.
#include "lazuli/graph/graph_data.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// 0, 1, 2 and so on.
Array counting(const Shape& shape) {
  const Array array = filled(shape, 0);
  for (int64_t i = 0; i < shape.elements(); ++i) array.set(i, static_cast<double>(i));
  return array;
}

TEST_CASE("every slice of a repeat, whether or not it crosses from one copy into the next") {
  Graph graph;
  const TensorRef repeated = repeat(slice(graph.input("x", {kBatch, 4}), 1, 0, 3), 1, 2);
  const std::vector<float> values = {0, 1, 2, 0, 1, 2};
  Arrays expected;
  for (int64_t start = 0; start < 6; ++start) {
    for (int64_t stop = start + 1; stop <= 6; ++stop) {
      const std::string name = absl::StrFormat("%d to %d", start, stop);
      graph.add_output(name, slice(repeated, 1, start, stop));
      expected[name] = floats({1, stop - start}, {values.begin() + start, values.begin() + stop});
    }
  }
  for_each_setup(
      [&](const Setup& setup) { check_arrays(must(setup.evaluate(graph, {{"x", counting({1, 4})}})), expected, 0); });
}

TEST_CASE("a map that reads a matmul both ways round is not its epilogue") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 2});
  const TensorRef squared = matmul(x, x);  // [[2, 3], [6, 11]]
  graph.add_output("y", squared - transpose(squared, {1, 0}));
  for_each_setup([&](const Setup& setup) {
    check_values(must(setup.evaluate(graph, {{"x", counting({2, 2})}})).at("y"), {0, -3, 3, 0}, 0);
  });
}

TEST_CASE("state that is replaced by its own transpose is not written in place") {
  constexpr int64_t kSide = 70;
  Graph graph;
  const TensorRef w = graph.parameter("w", counting({kSide, kSide}));
  graph.add_output("total", sum(w, {0, 1}));
  GraphData::commit(w, transpose(w, {1, 0}) + 1);

  std::vector<double> once;
  std::vector<double> twice;
  for (int64_t row = 0; row < kSide; ++row) {
    for (int64_t column = 0; column < kSide; ++column) {
      once.push_back(static_cast<double>(column * kSide + row + 1));
      twice.push_back(static_cast<double>(row * kSide + column + 2));
    }
  }
  for_each_setup([&](const Setup& setup) {
    // Inference computes the transpose ahead of the run, and has to do so again after each commit.
    for (const bool training : {true, false}) {
      Program program = must(Program::compile(graph, setup.device, {.optimize = setup.optimize, .training = training}));
      must(program.run());
      check_values(must(program.parameters().get("w")), once, 0);
      must(program.run());
      check_values(must(program.parameters().get("w")), twice, 0);
    }
  });
}

TEST_CASE("in a kernel that updates two tensors, the second is computed from the old values of the first") {
  Graph graph;
  const TensorRef a = graph.parameter("a", filled({40}, 4));
  const TensorRef b = graph.parameter("b", filled({40}, 0));
  graph.add_output("total", sum(a, {0}));
  GraphData::commit(a, sqrt(a));
  GraphData::commit(b, square(a));
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    must(program.run());
    check_arrays(must(program.parameters().get_all()), {{"a", filled({40}, 2)}, {"b", filled({40}, 16)}}, 0);
  });
}

}  // namespace
}  // namespace lazuli::testing
