// What each operation computes, against values worked out on paper or by the C library.
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "lazuli/ops/registry.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// A graph with x = [[1, 2, 3, 4], [5, 6, 7, 8]] as a batch of two.
struct Fixture {
  TensorRef feed(const Array& values) {
    const std::string name = "input" + std::to_string(data.size());
    data[name] = values;
    Sizes sizes = values.shape().sizes();
    sizes[0] = kBatch;
    return graph.input(name, Shape(sizes), values.dtype());
  }

  TensorRef table(const Array& values) {
    return graph.parameter("table" + std::to_string(graph.parameters().size()), values);
  }

  void check(const TensorRef& y, const Shape& shape, const std::vector<double>& expected,
             Caller caller = Caller::current()) {
    const std::string name = "y" + std::to_string(graph.outputs().size());
    graph.add_output(name, y);
    CHECK(y.shape().to_string() == shape.to_string());
    for_each_setup([&](const Setup& setup) {
      check_values(must(setup.evaluate(graph, data), caller).at(name), expected, 1e-6, caller);
    });
  }

  Graph graph;
  Arrays data;
  TensorRef x = feed(floats({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}));
};

TEST_CASE_FIXTURE(Fixture, "unary functions") {
  const TensorRef t = table(floats({3}, {-1.5, 0.25, 2}));
  const auto each = [](const auto& function) {
    return std::vector<double>{function(-1.5), function(0.25), function(2.0)};
  };
  check(-t, {3}, {1.5, -0.25, -2});
  check(abs(t), {3}, {1.5, 0.25, 2});
  check(exp(t), {3}, each([](double v) { return std::exp(v); }));
  check(log(t), {3}, each([](double v) { return std::log(v); }));
  check(sqrt(t), {3}, {kNan, 0.5, M_SQRT2});
  check(square(t), {3}, {2.25, 0.0625, 4});
  check(sigmoid(t), {3}, each([](double v) { return 0.5 + std::tanh(v / 2) / 2; }));
  check(tanh(t), {3}, each([](double v) { return std::tanh(v); }));
  check(silu(t), {3}, each([](double v) { return v / (1 + std::exp(-v)); }));
  check(gelu(t), {3}, each([](double v) { return v * std::erfc(-v / M_SQRT2) / 2; }));
  check(relu(t), {3}, {0, 0.25, 2});
  check(crelu(t), {3}, {0, 0.25, 1});
  check(screlu(t), {3}, {0, 0.0625, 1});
  check(sqrrelu(t), {3}, {0, 0.0625, 4});
  check(clamp(t, -1, 0.5), {3}, {-1, 0.25, 0.5});
  check(abs_pow(t, 2.6), {3}, each([](double v) { return std::pow(std::abs(v), 2.6); }));
  check(stop_gradient(t), {3}, {-1.5, 0.25, 2});
  check(fake_quantize(table(floats({4}, {0.125, 0.375, -0.625, 0.3})), 4), {4}, {0, 0.5, -0.5, 0.25});
  check(fake_quantize(table(floats({4}, {0.2, 0.49, -0.01, -0.5})), 4, Rounding::kFloor), {4}, {0, 0.25, -0.25, -0.5});
  check(fake_quantize(table(floats({4}, {0.2, 0.49, -0.01, -0.7})), 4, Rounding::kTruncate), {4}, {0, 0.25, 0, -0.5});
}

TEST_CASE_FIXTURE(Fixture, "arithmetic broadcasts") {
  check(x + table(floats({4}, {10, 20, 30, 40})), {kBatch, 4}, {11, 22, 33, 44, 15, 26, 37, 48});
  check(x - feed(floats({2, 1}, {1, 5})), {kBatch, 4}, {0, 1, 2, 3, 0, 1, 2, 3});
  check(table(floats({1, 1}, {2})) * x, {kBatch, 4}, {2, 4, 6, 8, 10, 12, 14, 16});
  check(840 / x, {kBatch, 4}, {840, 420, 280, 210, 168, 140, 120, 105});
  check(minimum(maximum(3, x), 6), {kBatch, 4}, {3, 3, 3, 4, 5, 6, 6, 6});
}

TEST_CASE_FIXTURE(Fixture, "matmuls") {
  const TensorRef w = table(floats({4, 2}, {1, 0, 0, 1, 1, 1, 2, -1}));
  check(matmul(x, w), {kBatch, 2}, {12, 1, 28, 5});
  const TensorRef squares = reshape(x, {kBatch, 2, 2});
  check(matmul(squares, squares), {kBatch, 2, 2}, {7, 10, 15, 22, 67, 78, 91, 106});
  check(matmul(table(floats({1, 2}, {1, -1})), squares), {kBatch, 1, 2}, {-2, -2, -2, -2});
  const TensorRef indices = feed(ints({2, 3}, {3, -1, 3, -1, 0, 2}));
  check(sparse_matmul(indices, w), {kBatch, 2}, {4, -2, 2, 1});
  check(sparse_matmul(indices, w, feed(floats({2, 3}, {1, kNan, 2, kNan, 5, 7}))), {kBatch, 2}, {6, -3, 12, 7});
  check(pairwise_mul(x), {kBatch, 2}, {3, 8, 35, 48});
}

TEST_CASE_FIXTURE(Fixture, "indexing") {
  const TensorRef index = feed(ints({2}, {1, -1}));
  check(select(x, index, 2), {kBatch, 2}, {3, 4, 0, 0});
  check(select(table(floats({4}, {kNan, kNan, 7, 6})), index, 2), {kBatch, 2}, {7, 6, 0, 0});
  check(take(x, feed(ints({2, 2}, {3, -1, 0, 0})), 9), {kBatch, 2}, {4, 9, 5, 5});
}

TEST_CASE_FIXTURE(Fixture, "rearranging") {
  check(concat({slice(x, 1, -1, 4), slice(x, -1, 0, -2)}, 1), {kBatch, 3}, {4, 1, 2, 8, 5, 6});
  check(repeat(slice(x, 1, 1, 3), 1, 2), {kBatch, 4}, {2, 3, 2, 3, 6, 7, 6, 7});
  check(repeat(table(floats({2, 1}, {1, 2})), 0, 2), {4, 1}, {1, 2, 1, 2});
  check(transpose(reshape(x, {kBatch, 2, 2}), {0, -1, 1}), {kBatch, 2, 2}, {1, 3, 2, 4, 5, 7, 6, 8});
  const TensorRef indices = feed(ints({2, 2}, {-1, INT32_MAX, 1, 2}));
  check(concat({indices, slice(indices, 1, 0, 1)}, 1), {kBatch, 3}, {-1, INT32_MAX, -1, 1, 2, 1});
}

TEST_CASE_FIXTURE(Fixture, "reductions") {
  check(sum(x, {1}), {kBatch}, {10, 26});
  check(sum(x, {0, -1}), {}, {36});
  check(mean(x, {0}, true), {1, 4}, {3, 4, 5, 6});
  check(max(reshape(x, {kBatch, 2, 2}), {0, 2}), {2}, {6, 8});
}

TEST_CASE_FIXTURE(Fixture, "softmaxes and losses") {
  const TensorRef logs = log(feed(floats({2, 2}, {1, 3, 4, 1})));
  check(softmax(logs), {kBatch, 2}, {0.25, 0.75, 0.8, 0.2});
  check(softmax(logs, 0), {kBatch, 2}, {0.2, 0.75, 0.8, 0.25});
  check(exp(log_softmax(reshape(logs, {kBatch, 2, 1}), -2)), {kBatch, 2, 1}, {0.25, 0.75, 0.8, 0.2});
  check(softmax_cross_entropy(logs, feed(ints({2}, {0, 1}))), {kBatch}, {std::log(4), std::log(5)});
  check(softmax_cross_entropy(logs, feed(floats({2, 2}, {2, 0, 0.5, 0.5}))), {kBatch}, {std::log(16), std::log(2.5)});
  check(abs_power_error(slice(x, 1, 0, 1), 2, 3), {kBatch, 1}, {1, 27});
  check(cross_entropy(table(floats({3}, {0, 0.5, 0})), table(floats({3}, {0, 2, 1}))), {3}, {0, std::log(4), kInf});
}

/// The names in the message that refuses an unknown one.
std::vector<std::string> attributes_of(std::string_view operation) {
  const std::string refusal(add_operation(Graph(), operation, {}, {{"?", true}}).status().message());
  check_text(refusal, {"\"?\"", ": "});
  const std::string list = refusal.substr(refusal.rfind(": ") + 2);
  return absl::StrSplit(list == "none" ? "" : list, ", ", absl::SkipEmpty());
}

TEST_CASE("the registry lists each attribute that an operation reads, with the manual's default") {
  const std::string manual = contents_of(LAZULI_SOURCE_FOLDER "/docs/operations.md");
  for (const std::string_view name : operation_names()) {
    CAPTURE(std::string(name));
    const size_t start = manual.find(absl::StrFormat("| `%s(", name));
    const std::string signature =
        start == std::string::npos ? "" : manual.substr(start, manual.find(")`", start) - start);
    std::vector<std::string> listed;
    for (const OperationParameter& parameter : parameters_of(name)) {
      if (!parameter.attribute) continue;
      listed.push_back(parameter.name);
      if (parameter.otherwise.value_or("").empty() || count_of(parameter.name + "=", signature) == 0) continue;
      const std::string plain = parameter.name + "=" + *parameter.otherwise;
      CHECK(count_of(plain, signature) + count_of(parameter.name + "=\"" + *parameter.otherwise, signature) > 0);
    }
    std::ranges::sort(listed);
    const std::vector<std::string> read = attributes_of(name);
    CHECK(std::ranges::includes(listed, read));
  }
}

TEST_CASE("the manual has a row for every operation, with its attributes") {
  const std::vector<std::string> lines = absl::StrSplit(contents_of(LAZULI_SOURCE_FOLDER "/docs/operations.md"), '\n');
  REQUIRE(operation_names().size() > 50);
  for (const std::string_view name : operation_names()) {
    CAPTURE(std::string(name));
    const auto row = std::ranges::find_if(lines, [&](const std::string& line) {
      const std::string cell = line.starts_with("| `") ? line.substr(0, line.find(" | ")) : "";
      return count_of(absl::StrFormat("`%s`", name), cell) + count_of(absl::StrFormat("`%s(", name), cell) > 0;
    });
    REQUIRE(row != lines.end());
    check_text(*row, attributes_of(name));
  }
}

}  // namespace
}  // namespace lazuli::testing
