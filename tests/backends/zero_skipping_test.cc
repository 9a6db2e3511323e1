// Matmuls whose left matrix has many zeros, which the CPU skips.
#include <algorithm>
#include <cmath>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

/// Four fifths are 0, which is enough for every instruction set to skip them.
Array mostly_zeros(const Shape& shape) {
  const Array array = random_floats(shape, 1);
  for (float& value : array.values()) value = std::max(value - 0.6F, 0.0F);
  return array;
}

Graph product_of_inputs(int64_t depth, int64_t columns) {
  Graph graph;
  graph.add_output("y", matmul(graph.input("x", {kBatch, depth}), graph.input("w", {depth, columns})));
  return graph;
}

TEST_CASE("layers before and after a gate of mostly zeros, with ragged sizes and several blocks of each kind") {
  struct Net {
    int64_t batch, inputs, first, second;
  };
  for (const Net& net : {Net{101, 131, 301, 133}, Net{900, 200, 70, 130}, Net{150, 33, 577, 209}}) {
    INFO(net.batch, " samples through ", net.inputs, ", ", net.first, " and ", net.second);
    Graph graph;
    const TensorRef hidden =
        affine("first", graph.input("x", {kBatch, net.inputs}), net.first) * graph.input("gate", {kBatch, net.first});
    graph.add_output("y", affine("second", hidden, net.second));
    graph.set_loss(mean(square(graph.find("y") * graph.input("mask", {kBatch, net.second})), {1}));
    check_each_instruction_set(graph, {{"x", random_floats({net.batch, net.inputs}, 2)},
                                       {"gate", mostly_zeros({net.batch, net.first})},
                                       {"mask", mostly_zeros({net.batch, net.second})}});
  }
}

TEST_CASE("a convolution after such a gate, whose depth has gaps") {
  Graph graph;
  const TensorRef x =
      conv2d("stem", graph.input("x", {kBatch, 2, 13, 14}), 37, 1) * graph.input("gate", {kBatch, 1, 13, 14});
  graph.add_output("y", tanh(conv2d("strided", x, 130, 3, {.stride = 2, .padding = 1})));
  graph.set_loss(mean(square(graph.find("y")), {1, 2, 3}));
  check_each_instruction_set(graph, {{"x", random_floats({4, 2, 13, 14}, 2)}, {"gate", mostly_zeros({4, 1, 13, 14})}});
}

TEST_CASE("the zeros of other samples do not change a bit of a sample's result") {
  constexpr int64_t kDepth = 600;
  constexpr int64_t kColumns = 211;
  const Graph graph = product_of_inputs(kDepth, kColumns);
  const Array weights = random_floats({kDepth, kColumns}, 2);
  const Array sparse = mostly_zeros({40, kDepth});
  const Array dense = random_floats({40, kDepth}, 3);
  std::copy_n(sparse.values().begin(), kDepth, dense.values().begin());

  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const Array skipped = must(Setup{device}.evaluate(graph, {{"x", sparse}, {"w", weights}})).at("y");
    const Array whole = must(Setup{device}.evaluate(graph, {{"x", dense}, {"w", weights}})).at("y");
    CHECK(std::ranges::equal(skipped.values().first(kColumns), whole.values().first(kColumns)));
  }
}

TEST_CASE("0 times a weight that is not finite is still NaN") {
  constexpr int64_t kDepth = 100;
  constexpr int64_t kColumns = 150;
  const Array x = mostly_zeros({20, kDepth});
  const Array weights = random_floats({kDepth, kColumns}, 2);
  weights.values()[70 * kColumns + 149] = kInf;
  weights.values()[3] = kNan;

  for (const Device& device : cpu_of_each_instruction_set(1)) {
    const Array y =
        must(Setup{device}.evaluate(product_of_inputs(kDepth, kColumns), {{"x", x}, {"w", weights}})).at("y");
    for (int64_t row = 0; row < 20; ++row) {
      const std::span<const float> results = y.values().subspan(row * kColumns, kColumns);
      CHECK(std::isnan(results[3]));
      CHECK(std::isnan(results[149]) == (x.values()[row * kDepth + 70] == 0));
      CHECK(std::ranges::count_if(results, [](float value) { return std::isfinite(value); }) == kColumns - 2);
    }
  }
}

}  // namespace
}  // namespace lazuli::testing
