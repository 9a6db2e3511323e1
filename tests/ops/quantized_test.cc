// 8-bit tensors. The expected values come from plain loops over the integers.
#include <cmath>

#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

Array random_integers(DType dtype, const Shape& shape, uint64_t seed, int low, int high) {
  std::vector<Exact> values;
  for (const double value : values_of(random_floats(shape, seed, low, high + 1))) values.push_back(std::floor(value));
  return array_of(dtype, shape, values);
}

/// The chosen device, or else the reference and the CPU with each instruction set.
std::vector<Device> devices_to_check() {
  if (on_chosen_device()) return {on_chosen_device()->device};
  std::vector<Device> devices = cpu_of_each_instruction_set(2);
  devices.push_back(on_reference().device);
  return devices;
}

void check_integer_matmul(const Array& a, const Array& b, int a_zero, int b_zero) {
  const int64_t depth = b.shape()[0];
  const int64_t columns = b.shape()[1];
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  std::vector<double> expected(a.shape()[0] * columns);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t k = 0; k < depth; ++k)
      expected[i] += (left[i / columns * depth + k] - a_zero) * (right[k * columns + i % columns] - b_zero);
  }

  Graph graph;
  graph.add_output(
      "y", integer_matmul(graph.input("a", {kBatch, depth}, a.dtype()), graph.parameter("b", b), a_zero, b_zero));
  for (const Device& device : devices_to_check()) {
    INFO(device.description(), ": ", a.shape().to_string(), " by ", b.shape().to_string());
    check_values(must(Setup{device}.evaluate(graph, {{"a", a}})).at("y"), expected, 0);
  }
}

TEST_CASE("products of bytes are exact, where 16 bits would overflow too") {
  // Up to 64, x86 takes its instruction that saturates.
  for (const int weight : {64, -64, 65, -128}) {
    check_integer_matmul(random_integers(DType::kU8, {7, 36}, 1, 255, 255),
                         random_integers(DType::kI8, {36, 20}, 2, weight, weight), 0, 0);
    if (on_chosen_device()) break;
  }
  check_integer_matmul(random_integers(DType::kI8, {5, 9}, 3, -128, 127),
                       random_integers(DType::kU8, {9, 3}, 4, 0, 255), -7, 200);
  if (on_chosen_device()) return;
  for (const auto& [rows, depth, columns] :
       std::vector<std::array<int64_t, 3>>{{1, 70, 131}, {13, 403, 72}, {31, 8, 8}, {9, 2101, 150}, {7, 1024, 300}}) {
    const Array a = random_integers(DType::kU8, {rows, depth}, 5, 0, 255);
    const Array b = random_integers(DType::kI8, {depth, columns}, 6, -64, 64);
    check_integer_matmul(a, b, 3, 0);
    b.set(depth * columns - 1, 127);
    b.set((depth - 1) * columns - 1, 127);
    check_integer_matmul(a, b, 3, 0);
  }
}

TEST_CASE("an integer convolution pads with its zero point") {
  Graph graph;
  const TensorRef weights = graph.parameter("w", array_of(DType::kI8, {1, 2, 2}, {1, 2, 3, -4}));
  graph.add_output("y", integer_conv(graph.input("x", {kBatch, 2, 2}, DType::kU8), weights, 10, 1, {.padding = 1}));
  check_values(must(on_any().evaluate(graph, {{"x", array_of(DType::kU8, {1, 2, 2}, {11, 12, 0, 255})}})).at("y"),
               {51, -1243, 490}, 0);
}

TEST_CASE("quantising rounds ties to even, and saturates") {
  Graph graph;
  const TensorRef q = quantize(graph.input("x", {kBatch}), 0.5, graph.constant(3, DType::kI8));
  graph.add_output("q", q);
  graph.add_output("back", dequantize(q, graph.constant(0.5), 3));
  const Arrays found = must(on_any().evaluate(graph, {{"x", floats({5}, {0.25, 0.75, 100, -kInf, kNan})}}));
  check_values(found.at("q"), {3, 5, 127, -128, -128}, 0);
  check_values(found.at("back"), {0, 1, 62, -65.5, -65.5}, 0);
}

TEST_CASE("long and ragged rows are quantised as single elements are") {
  constexpr int64_t kColumns = 1307;
  constexpr double kScale = 0.5;
  constexpr double kZero = 3;
  // Quarters from -163 to 163, of which every other is a tie.
  std::vector<Exact> values;
  values.reserve(2 * kColumns);
  for (int64_t i = 0; i < 2 * kColumns; ++i) values.push_back(static_cast<double>(i % kColumns - 653) / 4);
  const Array x = array_of(DType::kF32, {2, kColumns}, values);
  for (const int64_t first : {int64_t{40}, 2 * kColumns - 4}) {
    int64_t place = first;
    for (const double special : std::array<double, 4>{kNan, kInf, -kInf, 3e9}) x.set(place++, special);
  }

  for (const auto& [dtype, lowest, highest] : {std::tuple{DType::kI8, -128.0, 127.0}, {DType::kU8, 0.0, 255.0}}) {
    std::vector<double> expected;
    for (const double value : values_of(x))
      expected.push_back(std::isnan(value) ? lowest
                                           : std::clamp(std::nearbyint(value / kScale) + kZero, lowest, highest));

    Graph graph;
    graph.add_output("q", quantize(graph.input("x", {kBatch, kColumns}), graph.parameter("scale", floats({}, {kScale})),
                                   graph.constant(kZero, dtype)));
    for (const Device& device : devices_to_check()) {
      INFO(device.description());
      check_values(must(Setup{device}.evaluate(graph, {{"x", x}})).at("q"), expected, 0);
    }
  }
}

TEST_CASE("a matrix in blocks is multiplied as it is stored, by any number of rows") {
  constexpr int64_t kDepth = 96;
  constexpr int64_t kColumns = 11;
  const Array steps = random_integers(DType::kI8, {kColumns, kDepth}, 1, -128, 127);
  const Array scales = random_floats({kColumns, 3}, 2, 0, 0.01);
  Graph graph;
  const TensorRef weights = dequantize_blocks(graph.parameter("q", steps), graph.parameter("scales", scales));
  graph.add_output("y", matmul(graph.input("x", {kBatch, kDepth}), transpose(weights, {1, 0})));

  for (const int64_t rows : {1, 8, 11}) {
    const Array x = random_floats({rows, kDepth}, 3);
    std::vector<double> expected(rows * kColumns);
    for (int64_t i = 0; i < rows * kColumns * kDepth; ++i) {
      const int64_t weight = i % (kColumns * kDepth);
      expected[i / kDepth] +=
          x.at(i / (kColumns * kDepth) * kDepth + i % kDepth) * steps.at(weight) * scales.at(weight / 32);
    }
    for (const Device& device : devices_to_check())
      check_values(must(Setup{device}.evaluate(graph, {{"x", x}})).at("y"), expected, 1e-5);
  }
}

}  // namespace
}  // namespace lazuli::testing
