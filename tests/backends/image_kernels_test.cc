// The CPU's routines for images on each instruction set, at sizes on both sides of each of their thresholds.
#include <cmath>
#include <numeric>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a convolution whose epilogue writes into the next one's padded input") {
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 3, 18, 17});
  for (const char* name : {"a", "b", "c"}) x = tanh(conv2d(name, x, 16, 3, {.padding = 1}));
  graph.add_output("y", x);
  graph.set_loss(mean(square(x), {1, 2, 3}));
  for (const int64_t batch : {1, 4}) check_each_instruction_set(graph, {{"x", random_floats({batch, 3, 18, 17}, 1)}});
}

TEST_CASE("Winograd's method, with cut patches, several blocks of each kind and every padding") {
  struct Layer {
    int64_t batch, channels, height, width, filters, padding;
  };
  for (const Layer& layer : {Layer{0, 32, 4, 4, 32, 1}, Layer{1, 32, 19, 21, 48, 1}, Layer{7, 48, 7, 6, 32, 0},
                             Layer{2, 32, 3, 4, 80, 2}, Layer{1, 272, 4, 5, 32, 1}, Layer{1, 275, 11, 10, 17, 1},
                             Layer{4, 19, 13, 14, 65, 1}, Layer{5, 30, 9, 22, 81, 0}}) {
    INFO(layer.channels, " x ", layer.height, " x ", layer.width, " to ", layer.filters);
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, 2, layer.height, layer.width});
    const TensorRef stem = tanh(conv2d("stem", x, layer.channels, 1));
    graph.add_output("y", tanh(conv2d("wide", stem, layer.filters, 3, {.padding = layer.padding})));
    graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}) / layer.height);
    check_each_instruction_set(graph, {{"x", random_floats({layer.batch, 2, layer.height, layer.width}, 1)}});
  }
}

TEST_CASE("depthwise convolutions with ragged channels, with and without an epilogue") {
  struct Layer {
    int64_t channels, side, kernel, stride;
  };
  for (const Layer& layer :
       {Layer{3, 9, 3, 1}, Layer{16, 7, 5, 1}, Layer{29, 24, 3, 2}, Layer{277, 5, 3, 1}, Layer{9, 18, 17, 1}}) {
    INFO(layer.channels, " channels");
    const ConvOptions options = {.stride = layer.stride, .padding = layer.kernel / 2, .groups = layer.channels};
    Graph graph;
    const TensorRef x = conv2d("stem", graph.input("x", {kBatch, 2, layer.side, layer.side}), layer.channels, 1);
    const TensorRef gated = silu(conv2d("first", x, layer.channels, layer.kernel, options));
    graph.add_output("y", conv2d("last", conv2d("second", gated, layer.channels, layer.kernel, options), 2, 1));
    graph.set_loss(mean(square(graph.find("y")), {1, 2, 3}));
    for (const int64_t batch : {1, 4})
      check_each_instruction_set(graph, {{"x", random_floats({batch, 2, layer.side, layer.side}, 1)}});
  }
}

TEST_CASE("pools over ragged channels, where the first of equal maxima or a NaN takes the gradient") {
  for (const int64_t channels : {5, 16, 43}) {
    for (const int64_t size : {2, 3}) {
      INFO(channels, " channels, windows of ", size);
      Graph graph;
      const TensorRef last = graph.input("x", {kBatch, 7, 6, channels});
      const TensorRef x = transpose(last, {0, 3, 1, 2});
      graph.add_output("mean", avg_pool2d(x, size));
      graph.add_output("max", max_pool2d(x, size));
      graph.add_output("slope", gradient(graph.find("max") * graph.find("mean"), last));
      graph.add_output("overlapping", gradient(max_pool2d(x, size, {.stride = 1}), last));

      const Array image = random_floats({3, 7, 6, channels}, 1, -2, 2);
      for (float& value : image.values()) value = std::round(value);
      image.values()[channels + 1] = kNan;
      image.values()[7 * channels + 1] = kNan;
      check_each_instruction_set(graph, {{"x", image}});
    }
  }
}

TEST_CASE("transposes that are larger than the cache, of colour planes, and of filters") {
  const std::vector<std::pair<Shape, std::vector<int64_t>>> cases = {{{2, 3, 50, 61}, {0, 2, 3, 1}},
                                                                     {{70, 45, 3, 3}, {2, 3, 1, 0}},
                                                                     {{131, 150, 3, 3}, {2, 3, 1, 0}},
                                                                     {{3, 3, 45, 70}, {3, 2, 0, 1}},
                                                                     {{1, 1, 131, 259}, {0, 1, 3, 2}}};
  for (const auto& [shape, axes] : cases) {
    Graph graph;
    graph.add_output("y", transpose(graph.input("x", shape), axes));
    check_each_instruction_set(graph, {{"x", random_floats(shape, 1)}}, 0);
  }
}

TEST_CASE("a large colour image, of whose padded copy only the border is cleared") {
  Graph graph;
  graph.add_output("y", conv2d("stem", graph.input("x", {kBatch, 3, 107, 113}), 5, 3, {.stride = 2, .padding = 2}));
  check_each_instruction_set(graph, {{"x", random_floats({3, 3, 107, 113}, 1)}});
}

TEST_CASE("gathers whose indices come in runs, with and without an absent one") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 2, 37, 41});
  graph.add_output("reflected", pad(x, {2, 1, 3, 0}, PadMode::kReflect));
  graph.add_output("repeated", pad(x, {1, 1, 1, 1}, PadMode::kReplicate));
  const TensorRef list = graph.input("list", {30}, DType::kI32);
  graph.add_output("rows", index_select(x, list, 2));
  graph.add_output("columns", index_select(x, list, 3));
  for (const int32_t first : {-1, 7}) {
    std::vector<int32_t> indices(30);
    std::iota(indices.begin(), indices.end(), first);
    check_each_instruction_set(graph, {{"x", random_floats({3, 2, 37, 41}, 1)}, {"list", ints({30}, indices)}}, 0);
  }
}

}  // namespace
}  // namespace lazuli::testing
