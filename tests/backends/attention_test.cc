// The CPU's attention in tiles, on each instruction set.
#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

struct Problem {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  bool causal = false;
  std::optional<Shape> mask;
};

/// Two groups of two heads share their keys, and all share their values.
Graph graph_of(const Problem& problem, DType dtype = DType::kF32) {
  Graph graph;
  const auto weights = [&](const std::string& name, const Shape& shape) {
    return graph.parameter(name, converted(random_floats(shape, name[0], -2, 2), dtype));
  };
  const TensorRef q =
      graph.input("x", {kBatch, 1, 1, 1, problem.depth}, dtype) * weights("q", {2, 2, problem.queries, problem.depth});
  const TensorRef k = weights("k", {2, 1, problem.keys, problem.depth});
  const TensorRef v = transpose(weights("v", {problem.width, problem.keys}), {1, 0});
  const AttentionOptions options = {.causal = problem.causal};
  if (problem.mask) {
    const TensorRef mask = graph.input("mask", *problem.mask, dtype);
    graph.add_output("y", attention(q, k, v, where(mask < -0.5, -kInf, mask), options));
  } else {
    graph.add_output("y", attention(q, k, v, options));
  }
  graph.set_loss(mean(square(graph.find("y")), {1, 2, 3}));
  return graph;
}

void check_problem(const Problem& problem, int64_t batch, DType dtype, double tolerance) {
  INFO(problem.queries, " queries and ", problem.keys, " keys at batch ", batch);
  Arrays data = {{"x", converted(random_floats({batch, 1, 1, 1, problem.depth}, 1), dtype)}};
  if (problem.mask) data["mask"] = converted(random_floats(*problem.mask, 2), dtype);
  const Graph graph = graph_of(problem, dtype);
  check_text(on_cpu().compile(graph).list_kernels(), {"  attention ["});
  check_each_instruction_set(graph, data, tolerance);
}

const std::vector<Problem>& problems() {
  static const std::vector<Problem> all = {{4, 1, 1, 1},
                                           {67, 97, 21, 9},
                                           {130, 130, 5, 17, true},
                                           {150, 70, 3, 5, true, Shape{70}},
                                           {33, 200, 8, 3, true, Shape{33, 200}},
                                           {65, 193, 3, 16, false, Shape{2, 65, 1}},
                                           {520, 520, 2, 2, true}};
  return all;
}

TEST_CASE("attention over ragged blocks and tiles, with masks, causality and shared heads") {
  for (const Problem& problem : problems()) check_problem(problem, 1, DType::kF32, 2e-5);
  for (const int64_t batch : {0, 4}) check_problem(problems()[2], batch, DType::kF32, 2e-5);
}

TEST_CASE("the same in f64") {
  for (const size_t which : {1, 3, 4}) check_problem(problems()[which], 1, DType::kF64, 1e-12);
}

TEST_CASE("the memory for attention and its gradients is linear in the length") {
  const auto bytes_for = [](int64_t length) {
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, 2, length, 8});
    graph.add_output("slope", gradient(square(attention(x, x, x, {.causal = true})), x));
    const MemoryUse memory = on_cpu().compile(graph).memory_use(1);
    return memory.working + memory.scratch;
  };
  CHECK(bytes_for(80'000) < 5 * bytes_for(20'000));
}

TEST_CASE("values near the largest float give a finite mean") {
  Graph graph;
  const TensorRef zeros = graph.parameter("zeros", {100, 2});
  graph.add_output("y", attention(zeros, zeros, graph.input("v", {100, 1})) / 3e38);
  check_values(must(on_cpu().evaluate(graph, {{"v", filled({100, 1}, 3e38F)}})).at("y"), std::vector<double>(100, 1));
}

TEST_CASE("what a mask hides in a later tile reaches no result and no gradient") {
  const auto evaluate = [](float padding) {
    const Array rows = random_floats({120, 6}, 1);
    const Array mask = filled({120}, 0);
    std::ranges::fill(rows.values().subspan(size_t{110} * 6), padding);
    std::ranges::fill(mask.values().subspan(110), -kInf);

    Graph graph;
    const TensorRef q = graph.parameter("q", random_floats({40, 6}, 2));
    graph.add_output("y",
                     attention(q, graph.parameter("k", rows), graph.parameter("v", rows), graph.input("mask", {120})));
    graph.set_loss(square(graph.find("y")));
    return must(on_cpu().evaluate(graph, {{"mask", mask}}));
  };
  check_arrays(evaluate(kNan), evaluate(0), 1e-6);
}

}  // namespace
}  // namespace lazuli::testing
