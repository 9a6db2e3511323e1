// Floats at the edges of the importer's formulas. The expected values are the C library's, or PyTorch's.
#include <cmath>

#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

/// The output "y" of `body` for the input `x`, and as "slope" the gradient of its sum.
Arrays with_slope(const Setup& setup, const std::string& body, const Array& x, const std::string& constants = "",
                  int opset = 18) {
  const std::string text =
      absl::StrFormat("(float%s x) => (float[] y) %s { %s }", x.shape().to_string(), constants, body);
  Graph graph = must(imported(text, {}, opset));
  graph.add_output("slope", gradient(graph.find("y"), graph.find("x")));
  return must(setup.evaluate(graph, {{"x", x}}));
}

TEST_CASE("a cast to 16 bits rounds to the nearest, ties to even, and passes the gradient") {
  const Array x = floats({7}, {0.1, 2049, 2051, 65519, 70000, -kInf, 0x3p-25});
  const std::vector<double> halves = {0.0999755859375, 2048, 2052, 65504, kInf, -kInf, 0x1p-23};
  for_each_setup([&](const Setup& setup) {
    const Arrays found = with_slope(setup, "h = Cast<to = 10>(x) y = Cast<to = 1>(h)", x);
    check_values(found.at("y"), halves, 0);
    check_values(found.at("slope"), std::vector<double>(7, 1));
    check_values(with_slope(setup, "h = Cast<to = 10>(x) r = Relu(h) y = CastLike(x, r)", x).at("y"), halves, 0);
    check_values(with_slope(setup, "y = Cast<to = 16>(x)", floats({4}, {0.1, 257, 3e38, 3.4e38})).at("y"),
                 {0.10009765625, 256, 0xe2p120, kInf}, 0);
  });
  check_values(
      result_of(imported("(float x) => (float[] y) <double[2] c = {0.1, 2049.0000001}> { y = Cast<to = 10>(c) }"), {}),
      {0.0999755859375, 2050}, 0);
}

TEST_CASE("a remainder is exact however large the quotient") {
  const std::vector<double> a = {1e20, -1e20, 3e38, 1, 5.5, 6, 1e-3};
  const std::vector<double> b = {3, 7, 1e-30, 0.1, -2, 3, 1e30};
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    const Graph graph =
        must(imported(absl::StrFormat("(%1$s[N] a, %1$s[N] b) => (%1$s[N] y) { y = Mod<fmod = 1>(a, b) }",
                                      dtype == DType::kF32 ? "float" : "double")));
    const Arrays data = {{"a", converted(must(Array::from({7}, a)), dtype)},
                         {"b", converted(must(Array::from({7}, b)), dtype)}};
    std::vector<double> expected(a.size());
    for (int i = 0; i < 7; ++i) expected[i] = std::fmod(data.at("a").at(i), data.at("b").at(i));
    check_values(must(on_any().evaluate(graph, data)).at("y"), expected, 0);
  }
  const Arrays found = with_slope(on_cpu(), "y = Mod<fmod = 1>(x, b)", floats({3}, {1e20, 0, -4}), "<float b = {3}>");
  check_values(found.at("y"), {2, 0, -1}, 0);
  check_values(found.at("slope"), {1, 1, 1});
}

TEST_CASE("a correction for rounding does not enter the gradient") {
  for (const char* name : {"Log1p", "Asinh", "Atanh", "Expm1"}) {
    INFO(name);
    const Arrays found = with_slope(on_cpu(), absl::StrFormat("y = %s(x)", name), floats({3}, {0, 8e-8, -4e-8}));
    check_values(found.at("slope"), {1, 1, 1});
  }
  const Array slope = with_slope(on_cpu(), "y = Elu(x)", floats({2}, {-20, 1e20})).at("slope");
  check_values(floats({2}, {static_cast<float>(slope.at(0) / std::exp(-20)), static_cast<float>(slope.at(1))}), {1, 1},
               1e-5);
}

TEST_CASE("norms have a gradient of 0 at 0, and do not overflow on the way") {
  const Array x = floats({2, 2}, {0, 0, 3, 4});
  const std::string constants = "<int64[1] last = {1}, float two = {2}, float half = {0.5}>";
  for_each_setup([&](const Setup& setup) {
    for (const char* norm : {"y = ReduceL2(x, last)", "s = ReduceSumSquare(x, last) y = Sqrt(s)",
                             "a = Abs(x) p = Pow(a, two) s = ReduceSum<keepdims = 0>(p, last) y = Pow(s, half)"}) {
      INFO(norm);
      const Arrays found = with_slope(setup, norm, x, constants);
      check_values(found.at("y"), {0, 5});
      check_values(found.at("slope"), {0, 0, 0.6, 0.8});
    }
    const Array far = floats({2, 2}, {3e20, 4e20, 3e-25, 4e-25});
    check_values(with_slope(setup, "y = ReduceL2(x, last)", far, constants).at("slope"), {0.6, 0.8, 0.6, 0.8});
    check_values(with_slope(setup, "y = LpNormalization(x)", far).at("y"), {0.6, 0.8, 0.6, 0.8});
    check_values(with_slope(setup, "y = ReduceProd(x, last)", floats({2, 2}, {0, 0, 0, 4}), constants).at("slope"),
                 {0, 0, 4, 0});
    check_values(with_slope(setup, "y = LpPool<kernel_shape = [2]>(x)", floats({2, 1, 2}, {0, 0, 3, 4})).at("slope"),
                 {0, 0, 0.6, 0.8});
    check_values(
        with_slope(setup, "y = ReduceLogSumExp(x, last)", floats({2, 2}, {-kInf, -kInf, 0, 0}), constants).at("slope"),
        {0, 0, 0.5, 0.5});
  });
}

TEST_CASE("the tanh GELU as exporters write it out has the gradient of the whole") {
  const Arrays found = with_slope(
      on_cpu(),
      "c = Pow(x, three) d = Mul(k, c) e = Add(x, d) f = Mul(s, e) t = Tanh(f) u = Add(t, one) "
      "v = Mul(half, u) y = Mul(x, v)",
      floats({3}, {1e20, -1e20, 1}),
      "<float three = {3}, float k = {0.044715}, float s = {0.7978846}, float one = {1}, float half = {0.5}>");
  check_values(found.at("y"), {1e20, 0, 0.841192});
  check_values(found.at("slope"), {1, 0, 1.082964});
}

TEST_CASE("so has the tanh GELU as BLOOM spells it") {
  const Arrays found =
      with_slope(on_cpu(),
                 "a = Mul(x, k) b = Mul(a, x) c = Add(b, one) d = Mul(x, s) e = Mul(d, c) t = Tanh(e) u = Add(t, one) "
                 "h = Mul(x, half) y = Mul(h, u)",
                 floats({3}, {1e20, -1e20, 1}),
                 "<float k = {0.044715}, float s = {0.7978846}, float one = {1}, float half = {0.5}>");
  check_values(found.at("y"), {1e20, 0, 0.841192});
  check_values(found.at("slope"), {1, 0, 1.082964});
}

TEST_CASE("each window of an LpPool has its own scale") {
  const Arrays found = with_slope(on_cpu(), "y = LpPool<kernel_shape = [2, 2], strides = [2, 2]>(x)",
                                  floats({1, 1, 2, 4}, {3e30, 0, 0, 3e-30, 0, 4e30, -4e-30, 0}));
  check_values(
      floats({2}, {static_cast<float>(found.at("y").at(0) / 1e30), static_cast<float>(found.at("y").at(1) * 1e30)}),
      {5, 5});
  check_values(found.at("slope"), {0.6, 0, 0, 0.6, 0, 0.8, -0.8, 0});
}

TEST_CASE("equal values are normalised to 0, however large") {
  const Array x = filled({1, 1, 7, 21}, 12345.678F);
  const std::string constants = "<float[1] s = {1}, float[1] b = {0}>";
  for_each_setup([&](const Setup& setup) {
    for (const char* node : {"InstanceNormalization(x, s, b)", "GroupNormalization<num_groups = 1>(x, s, b)",
                             "LayerNormalization<axis = 1>(x, s)", "MeanVarianceNormalization(x)",
                             "BatchNormalization<training_mode = 1>(x, s, b, b, s)"}) {
      INFO(node);
      const Arrays found = with_slope(setup, std::string("y = ") + node, x, constants);
      check_values(found.at("y"), std::vector<double>(147, 0));
      CHECK(std::isfinite(found.at("slope").at(0)));
    }
  });
}

TEST_CASE("only a mask of bools says what is seen, and others are added") {
  const auto attended = [](const char* type, const Array& mask) {
    const std::string text = absl::StrFormat(R"((float[1, 1, 1, 1] q, %s[1, 3] mask) => (float[] y)
        <float[1, 1, 3, 1] k = {0, 0, 0}, float[1, 1, 3, 1] v = {1, 2, 30}> { y = Attention(q, k, v, mask) })",
                                             type);
    return result_of(imported(text, {}, 23), {{"q", filled({1, 1, 1, 1}, 1)}, {"mask", mask}});
  };
  check_values(attended("int32", ints({1, 3}, {0, 0, -10000})), {1.5});
  check_values(attended("double", converted(ints({1, 3}, {0, 0, -10000}), DType::kF64)), {1.5});
  check_values(attended("uint8", ints({1, 3}, {0, 0, 0})), {11});
  check_values(attended("bool", ints({1, 3}, {0, 0, 1})), {30});
}

TEST_CASE("a loss leaves out what it ignores, even if that is all") {
  const auto loss = [](const char* labels, const Array& x) {
    return with_slope(on_cpu(), "y = SoftmaxCrossEntropyLoss<ignore_index = -100>(x, l)", x,
                      absl::StrFormat("<int64[2] l = {%s}>", labels));
  };
  const Arrays some = loss("1, -100", floats({2, 2}, {0, 0, kNan, -kInf}));
  check_values(some.at("y"), {std::log(2)});
  check_values(some.at("slope"), {0.5, -0.5, 0, 0});
  const Arrays none = loss("-100, -100", filled({2, 2}, 1));
  check_values(none.at("y"), {0});
  check_values(none.at("slope"), {0, 0, 0, 0});
}

TEST_CASE("attributes are read as exporters write them") {
  const Arrays data = {{"x", floats({1, 1, 2}, {1, 3})}};
  const auto with = [&](const std::string& node, int opset = 18) {
    const std::string text =
        "(float[N, 1, 2] x) => (float[] y) <float[1, 1, 1] w = {2}, float[1] s = {1}> { y = " + node + " }";
    return result_of(imported(text, {}, opset), data);
  };
  check_values(with(R"(Conv<auto_pad = "", pads = [1, 0]>(x, w))"), {0, 2, 6});
  check_values(with(R"(MaxPool<auto_pad = "", kernel_shape = [2]>(x))"), {3});
  check_values(with("ConvTranspose<output_shape = [1, 1, 2]>(x, w)"), {2, 6});
  check_values(with("LayerNormalization<stash_type = 11, epsilon = 0>(x, s)"), {-1, 1});
  check_values(with("RMSNormalization<stash_type = 11, epsilon = 0>(x, s)", 23), {1 / std::sqrt(5), 3 / std::sqrt(5)});
  check_values(with("BatchNormalization<spatial = 0, epsilon = 0.0>(x, s, s, s, s)", 7), {1, 3});
  check_values(with(R"(Cast<to = "INT32">(x))", 1), {1, 3});
}

TEST_CASE("floats that shapes follow from are no weights") {
  const auto graph = imported(R"((float[N, 1, 2, 2] x) => (float[] y)
      <float[2] ones = {1, 1}, float[2] size = {4, 4}> {
        s = Shape<start = 2>(x)  f = Cast<to = 1>(s)  ratio = Div(size, f)  l = Log(ones)  e = Exp(l)
        scales = Concat<axis = 0>(e, ratio)  y = Resize(x, , scales) })");
  CHECK(trainable_names(must(graph)).empty());
  check_values(result_of(graph, {{"x", floats({1, 1, 2, 2}, {1, 2, 3, 4})}}),
               {1, 1, 2, 2, 1, 1, 2, 2, 3, 3, 4, 4, 3, 3, 4, 4});
}

}  // namespace
}  // namespace lazuli::testing
