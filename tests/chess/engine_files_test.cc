#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

using enum ExportedTensor::Type;

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// y = x * (w + f), where f is repeated as a factoriser is.
Graph factorised() {
  Graph graph;
  const TensorRef w = graph.parameter("w", floats({2, 3}, {0.25, -0.25, 0.75, 1.25, -1.75, 12.75}));
  const TensorRef merged = graph.name("merged", w + repeat(graph.parameter("f", floats({1, 3}, {1, 0, 0})), 0, 2));
  graph.name("doubled", 2 * w);
  graph.add_output("y", matmul(graph.input("x", {kBatch, 2}), merged));
  return graph;
}

absl::StatusOr<chess::Export> exported(const std::vector<ExportedTensor>& layout) {
  const Graph graph = factorised();
  return chess::export_network(graph, must(Parameters::create(graph, on_cpu().device)), layout);
}

std::string record_of(const std::string& name, const std::vector<float>& values) {
  return name + '\n' + bytes_of<uint64_t>({values.size()}) + bytes_of(values);
}

TEST_CASE("each tensor has its type, multiplier, rounding and order, and the padding follows") {
  const chess::Export file = must(exported({{"w", kI8, 10, /*round=*/false},
                                            {"w", kI16, 10, /*round=*/true, /*transpose=*/true},
                                            {"f", kI32, 1e9},
                                            {"f", kF32, 0.5}}));
  CHECK(file.bytes == bytes_of<int8_t>({2, -2, 7, 12, -17, 127}) + bytes_of<int16_t>({3, 13, -3, -18, 8, 128}) +
                          bytes_of<int32_t>({1'000'000'000, 0, 0}) + bytes_of<float>({0.5, 0, 0}) +
                          "bulletbulletbulletbull");
  CHECK(file.entries[1].offset == 6);
  CHECK(file.entries[1].shape == Shape{3, 2});
  CHECK(file.entries[1].largest == 128);
  CHECK(file.entries[1].mean_error == doctest::Approx(0.05));
  CHECK(file.left_out.empty());
}

TEST_CASE("a node merges a factoriser, and the quantised graph computes with the engine's values") {
  const chess::Export file = must(exported({{"merged"}}));
  CHECK(file.bytes.starts_with(bytes_of<int16_t>({1, 0, 1, 2, -2, 13})));
  check_values(must(on_cpu().evaluate(file.quantized.value(), {{"x", floats({1, 2}, {10, 1})}})).at("y"), {12, -2, 23});
  check_error(exported({{"w"}}), {"\"f\" would be left out", "\"w\"", "\"merged\""});
  CHECK_FALSE(must(exported({{"doubled"}, {"f"}})).quantized);
}

TEST_CASE("the quantised graph does not round a tensor that the engine gets unrounded") {
  Graph graph;
  graph.add_output("y", fake_quantize(graph.parameter("w", {}, Init::constant(0.25)), 1));
  const chess::Export file =
      must(chess::export_network(graph, must(Parameters::create(graph, on_cpu().device)), {{"w", kF32}}));
  check_values(must(on_cpu().evaluate(file.quantized.value())).at("y"), {0.25});
}

TEST_CASE("integers that the graph has quantised itself are exported as they are") {
  Graph graph;
  const TensorRef quantized = cast(graph.parameter("w", {2}, Init::constant(0.75)) * 64, DType::kI32);
  graph.name("q", quantized);
  graph.add_output("y", graph.input("x", {kBatch, 2}) * cast(quantized, DType::kF32));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  CHECK(
      must(chess::export_network(graph, parameters, {{"q", kI16, 1}})).bytes.starts_with(bytes_of<int16_t>({48, 48})));
}

TEST_CASE("what cannot be exported is named") {
  check_error(exported({{"w", kI8, 10, /*round=*/true}}), {"\"w\"", "element 5", "12.75", "overflows i8"});
  check_error(exported({{"w", kF32, 1e38}}), {"\"w\"", "f32"});
  check_error(exported({{"w", kI16, 0}}), {"multiplier"});
  check_error(exported({{"y"}}), {"\"y\"", "input \"x\""});
  check_error(exported({{"v"}}), {"\"v\""});
  Graph graph;
  graph.parameter("nan", {2}, Init::constant(kNan));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  check_error(chess::export_network(graph, parameters, {{"nan"}}), {"\"nan\"", "element 0"});
  check_error(chess::export_network(graph, parameters, {{.name = "nan", .transpose = true}}), {"only a matrix"});
}

TEST_CASE("bullet's weights load in any order, under its names or Affine's") {
  const Folder folder;
  Graph graph;
  const Affine layer(graph, "l0", 2, 1);
  graph.parameter("l1b", {1});
  const auto load = [&](const std::string& bytes) {
    return chess::load_bullet_weights(folder.write("weights.bin", bytes), graph);
  };
  const std::string two = record_of("l1b", {5}) + record_of("l0w", {1, 2});
  const std::string all = two + record_of("l0b", {3});
  CHECK(same_bits(must(load(all)),
                  {{"l0.weight", floats({2, 1}, {1, 2})}, {"l0.bias", filled({1}, 3)}, {"l1b", filled({1}, 5)}}));

  check_error(load(two), {"weights.bin", "\"l0.bias\""});
  check_error(load(two + record_of("l0b", {3, 4})), {"offset 36", "2 values", "f32[1]"});
  check_error(load(all + record_of("l2b", {0})), {"no parameter \"l2b\""});
  check_error(load(all + record_of("l1b", {0})), {"twice"});
  check_error(load(bytes_of<float>({1, 2, 3})), {"offset 0", "name"});
  for (size_t size = two.size() + 1; size < all.size(); ++size)
    check_error(load(all.substr(0, size)), {"offset 36", "cut off"});
}

}  // namespace
}  // namespace lazuli::testing
