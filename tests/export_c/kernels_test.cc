// What the random graphs do not reach: extreme values, long sums, loops, and the algorithms of the host.
#include <cmath>

#include "lazuli/tests/export_c/compiled_network.h"

namespace lazuli::testing {
namespace {

TEST_CASE("functions and casts are right at their extremes") {
  const std::vector<float> values = {0,    -0.0F,   1e-30F, 3e-8F, 6e-5F,  0.3F,  -0.5F, 1,
                                     2.5F, -3.7F,   3.9F,   11,    -20.5F, 88.7F, 89,    -87,
                                     -104, 65519.F, 65520,  1e30F, -1e30F, kInf,  -kInf, kNan};
  const Shape shape = {std::ssize(values)};
  Graph graph;
  const TensorRef x = graph.input("x", shape);
  for (const auto& [name, y] : std::map<std::string, TensorRef>{{"exp", exp(x)},
                                                                {"tanh", tanh(x)},
                                                                {"erf", erf(x)},
                                                                {"sigmoid", sigmoid(x)},
                                                                {"gelu", gelu(x)},
                                                                {"log", log(x)},
                                                                {"relu", relu(x)},
                                                                {"clamp", clamp(x, -1, 2)},
                                                                {"maximum", maximum(0.25, x)},
                                                                {"max", max(x, {0})},
                                                                {"rounded", fake_quantize(x, 1)},
                                                                {"softmax", softmax(slice(x, 0, 0, 17))},
                                                                {"bool", cast(x, DType::kBool)}})
    graph.add_output(name, y);
  check_export(graph, {{"x", floats(shape, values)}}, 1e-6);

  Graph narrow;
  const TensorRef wide = narrow.input("x", shape);
  narrow.add_output("f16", cast(wide, DType::kF16));
  narrow.add_output("bf16", cast(wide, DType::kBf16));
  narrow.add_output("widened", cast(narrow.input("all", {0x7c01}, DType::kF16), DType::kF32));
  const Array all = must(Array::zeros(DType::kF16, {0x7c01}));
  for (uint16_t bits = 0; bits <= 0x7c00; ++bits) std::memcpy(&all.bytes()[2 * bits], &bits, 2);
  check_export(narrow, {{"x", floats(shape, values)}, {"all", all}}, 0);
}

TEST_CASE("integers wrap around") {
  Graph graph;
  const TensorRef x = graph.input("x", {3}, DType::kI32);
  graph.add_output("sum", x + 1);
  graph.add_output("quotient", div(x, -1));
  graph.add_output("byte", cast(x, DType::kI8));
  const Arrays found = must(CompiledNetwork(graph).run({{"x", ints({3}, {INT32_MAX, INT32_MIN, 200})}}));
  check_values(found.at("sum"), {INT32_MIN, INT32_MIN + 1, 201}, 0);
  check_values(found.at("quotient"), {-INT32_MAX, INT32_MIN, -200}, 0);
  check_values(found.at("byte"), {-1, 0, -56}, 0);
}

TEST_CASE("long sums are accurate") {
  constexpr int64_t kTerms = 100'000;
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, kTerms});
  graph.add_output("sum", sum(x, {1}));
  graph.add_output("product", matmul(x, graph.parameter("ones", {kTerms, 3}, Init::constant(1))));
  const Arrays found = must(CompiledNetwork(graph).run({{"x", filled({1, kTerms}, 0.1F)}}));
  check_values(found.at("sum"), {10000}, 1e-6);
  check_values(found.at("product"), {10000, 10000, 10000}, 1e-4);
}

TEST_CASE("Winograd's method takes odd sizes, and leaves an infinity as it is") {
  Graph graph;
  graph.add_output("y", relu(conv2d("layer", graph.input("x", {kBatch, 19, 17, 15}), 21, 3, {.padding = 1})));
  const CompiledNetwork network(graph);
  check_text(network.files.source, {"winograd_multiply("});

  const Arrays sample = {{"x", random_floats({1, 19, 17, 15}, 1)}};
  check_arrays(must(network.run(sample)), must(expected_outputs(graph, sample)), 1e-5);
  sample.at("x").set(300, kInf);
  check_arrays(must(network.run(sample)), must(expected_outputs(graph, sample)), 1e-5);
}

TEST_CASE("sparse layers leave out absent indices, and weights may be narrow") {
  Graph graph;
  const TensorRef indices = graph.input("indices", {kBatch, 4}, DType::kI32);
  const TensorRef hidden = screlu(Affine(graph, "features", 50, 70).sparse(indices));
  graph.add_output("y", select(affine("out", hidden, 24), graph.input("bucket", {kBatch}, DType::kI32), 8));
  const Arrays sample = {{"indices", ints({1, 4}, {3, -1, 49, 3})}, {"bucket", ints({1}, {5})}};
  check_export(graph, sample);
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  check_export(must(with_narrow_weights(graph, parameters, DType::kBf16)), sample);
}

TEST_CASE("loops go forwards and backwards, and end early") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 7, 5});
  graph.add_output("lstm", lstm("lstm", x, 6).outputs);
  graph.add_output("gru", gru("gru", x, 9, {.reverse = true}).hidden);
  const auto is_small = [](const Tensors& state) { return state[0] < 100; };
  const auto doubled = [](const Tensors& state) { return Tensors{state[0] * 2}; };
  graph.add_output("doubled", while_loop({graph.input("start", {})}, is_small, doubled, 20)[0]);

  const CompiledNetwork network(graph);
  Arrays sample = {{"x", random_floats({1, 7, 5}, 1)}, {"start", floats({}, {3})}};
  check_arrays(must(network.run(sample)), must(expected_outputs(graph, sample)), 1e-5);
  check_values(must(network.run(sample)).at("doubled"), {192});
  sample["start"] = floats({}, {0});
  check_error(network.run(sample), {"20 steps"});
}

TEST_CASE("sorting, selecting and scattering") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 7});
  const TensorRef indices = graph.input("indices", {2, 3}, DType::kI32);
  const TensorRef updates = slice(x, 1, 0, 3) * 10;
  graph.add_output("order", argsort(x));
  graph.add_output("down the columns", argsort(x, 0, true));
  graph.add_output("top", top_k(x, 3).indices);
  graph.add_output("sorted groups", unique_inverse(x, 1));
  graph.add_output("groups", unique_inverse(reshape(x, {14}), 0, false));
  graph.add_output("nonzero", nonzero(x, 15));
  graph.add_output("replaced", scatter(x, indices, updates, 1));
  graph.add_output("added", scatter(x, indices, updates, 1, ScatterReduction::kAdd));
  graph.add_output("largest", scatter(x, indices, updates, 1, ScatterReduction::kMax));
  graph.add_output("multiplied", scatter(x, indices, updates, 1, ScatterReduction::kMul));
  graph.add_output("picked", non_max_suppression(graph.input("boxes", {2, 7, 4}), x, 6, 0.1, 0.5));
  check_export(graph, {{"x", floats({2, 7}, {3, 1, kNan, 3, 0, -kInf, 1, 2, 5, 1, 2, 0, 4, 5})},
                       {"indices", ints({2, 3}, {4, 4, -1, 0, 6, 0})},
                       {"boxes", random_floats({2, 7, 4}, 2)}});
}

}  // namespace
}  // namespace lazuli::testing
