// Where ONNX's rules are not ours, or have changed between opsets.
#include <cmath>

#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

Array of_list(const std::string& node, const std::vector<float>& x, const std::string& constants = "") {
  const std::string graph = absl::StrFormat("(float[N] x) => (float[N] y) %s { y = %s }", constants, node);
  return result_of(imported(graph), {{"x", floats({std::ssize(x)}, x)}});
}

TEST_CASE("a negative index counts from the end, and one beyond that is an error") {
  const auto graph = imported("(int64[N] i) => (float[N] y) <float[3] table = {10, 20, 30}> { y = Gather(table, i) }");
  check_values(result_of(graph, {{"i", ints({4}, {-1, -3, 0, 2})}}), {30, 10, 10, 30});
  for (const int32_t index : {-4, 3}) {
    check_error(on_cpu().evaluate(must(graph), {{"i", ints({2}, {0, index})}}),
                {"\"i", absl::StrFormat("row 1: index %d is out of range", index)});
  }
  check_error(imported("(float[3] x) => (float y) <int64 i = {-4}> { y = Gather(x, i) }"), {"index -4", "axis of 3"});
}

TEST_CASE("indices that only repeat a list scatter whole rows") {
  const auto graph = imported(R"((int64[3, 1] i, float[3, 2] u) => (float[2, 2] y) <float[2, 2] x = {10, 20, 30, 40}> {
    shape = Shape(u)
    repeated = Expand(i, shape)
    y = ScatterElements<reduction = "add">(x, repeated, u) })");
  check_text(list_graph(must(graph)), {"index_scatter"});
  const Array updates = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  check_values(result_of(graph, {{"i", ints({3, 1}, {1, 0, -1})}, {"u", updates}}), {13, 24, 36, 48});
  check_error(on_cpu().evaluate(must(graph), {{"i", ints({3, 1}, {1, 2, 0})}, {"u", updates}}),
              {"index 2 is out of range"});
}

TEST_CASE("each coordinate of GatherND is checked against its own axis") {
  const auto graph = imported("(int64[N, 2] i) => (float[N] y) <float[2, 2] t = {1, 2, 3, 4}> { y = GatherND(t, i) }");
  check_values(result_of(graph, {{"i", ints({2, 2}, {1, 0, 0, -1})}}), {3, 2});
  check_error(on_cpu().evaluate(must(graph), {{"i", ints({1, 2}, {0, 2})}}), {"index 2 is out of range"});
}

TEST_CASE("NaN and the infinities follow ONNX") {
  const Arrays masked = {{"x", floats({2, 2}, {-kInf, -kInf, 0, -kInf})}};
  check_values(result_of(imported("(float[N, 2] x) => (float[N, 2] y) { y = Softmax(x) }"), masked), {NAN, NAN, 1, 0});
  check_values(result_of(imported("(float[N, 2] x) => (float[N, 2] y) { y = LogSoftmax(x) }"), masked),
               {NAN, NAN, 0, -kInf});
  check_values(result_of(imported("(float[N, 2] x) => (float[N] y) { y = ReduceLogSumExp<axes = [1]>(x) }"), masked),
               {-kInf, 0});
  const std::vector<float> odd = {kNan, kInf, -kInf, -2.5};
  check_values(of_list("Sign(x)", odd), {NAN, 1, -1, -1});
  check_values(of_list("Floor(x)", odd), {NAN, kInf, -kInf, -3});
  check_values(of_list("Elu(x)", odd), {NAN, kInf, -1, std::expm1(-2.5)});
  check_values(of_list("Asinh(x)", odd), {NAN, kInf, -kInf, std::asinh(-2.5)});
  check_values(of_list("Sinh(x)", odd), {NAN, kInf, -kInf, std::sinh(-2.5)});
  check_values(of_list("Acosh(x)", odd), {NAN, kInf, NAN, NAN});
  check_values(of_list("Atanh(x)", {1, -1, 2, 0.5}), {kInf, -kInf, NAN, std::atanh(0.5)});
  check_values(of_list("Cast<to = 9>(x)", {kNan, 0, 0.5}), {1, 0, 1});
  check_values(of_list("Max(x, z)", odd, "<float z = {0}>"), {NAN, kInf, 0, 0});
  check_values(of_list("Clip(x, a, b)", odd, "<float a = {2}, float b = {1}>"), {NAN, 1, 1, 1});
  check_values(of_list("Mod<fmod = 1>(a, x)", {kInf, 0, -2}, "<float a = {-5}>"), {-5, NAN, -1});
}

TEST_CASE("small arguments keep their digits") {
  for (const char* name : {"Sinh", "Asinh", "Atanh", "Elu", "Expm1", "Log1p"}) {
    INFO(name);
    CHECK(of_list(std::string(name) + "(x)", {-1e-12F}).at(0) * -1e12 == doctest::Approx(1));
  }
}

TEST_CASE("integers are exact beyond the digits of a float") {
  const auto graph =
      imported("(int64[N] a) => (int64[N] y) <int64 b = {16777217}, int64 c = {-2}> { s = Add(a, b) y = Div(s, c) }");
  check_values(result_of(graph, {{"a", ints({2}, {1'000'000'002, -16777224})}}), {-508388609, 3}, 0);
  check_values(result_of(imported("(uint8[N] a) => (float[N] y) { y = Cast<to = 1>(a) }"), {{"a", ints({1}, {255})}}),
               {255});
}

TEST_CASE("an operator means what it meant in the model's opset") {
  const char* const softmax = "(float[N, 2, 2] x) => (float[N, 2, 2] y) { y = Softmax<axis = 1>(x) }";
  const Arrays zeros = {{"x", filled({1, 2, 2}, 0)}};
  check_values(result_of(imported(softmax, {}, 11), zeros), {0.25, 0.25, 0.25, 0.25});
  check_values(result_of(imported(softmax, {}, 13), zeros), {0.5, 0.5, 0.5, 0.5});

  const Arrays ramp = {{"x", floats({1, 1, 2}, {0, 4})}};
  const char* const start = "(float[N, 1, 2] x) => (float[N, 1, 4] y) <float[3] s = {1, 1, 2}>";
  check_values(result_of(imported(absl::StrFormat(R"(%s { y = Resize<mode = "linear">(x, s) })", start), {}, 10), ramp),
               {0, 2, 4, 4});
  check_values(
      result_of(imported(absl::StrFormat(R"(%s { y = Resize<mode = "linear">(x, , s) })", start), {}, 13), ramp),
      {0, 1, 3, 4});

  const char* const groups =
      "(float[N, 2, 1] x) => (float[N, 2, 1] y) <float[1] s = {2}, float[1] b = {1}> "
      "{ y = GroupNormalization<num_groups = 1, epsilon = 0.0>(x, s, b) }";
  check_values(result_of(imported(groups, {}, 18), {{"x", floats({1, 2, 1}, {1, 3})}}), {-1, 3});
}

TEST_CASE("antialiasing widens the filter, whose weights add up to 1") {
  const auto halved = [](int exclude_outside) {
    const std::string text = absl::StrFormat(R"((float[4] x) => (float[2] y) <int64[1] sizes = {2}>
        { y = Resize<mode = "linear", antialias = 1, exclude_outside = %d>(x, , , sizes) })",
                                             exclude_outside);
    return result_of(imported(text, {}, 18), {{"x", floats({4}, {0, 7, 14, 21})}});
  };
  // The weights are 1, 3, 3, 1. The one past each end falls on the end, or is left out.
  check_values(halved(0), {35.0 / 8, 133.0 / 8});
  check_values(halved(1), {35.0 / 7, 112.0 / 7});
}

}  // namespace
}  // namespace lazuli::testing
