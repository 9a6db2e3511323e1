// The types beside f32, f64 and i32. The expected values are NumPy's and PyTorch's.
#include <cmath>
#include <functional>
#include "lazuli/io/document.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

using enum DType;
using Formula = std::function<TensorRef(const TensorRef& x)>;

absl::StatusOr<Arrays> applied(const Setup& setup, const Array& x, const Formula& formula) {
  Graph graph;
  graph.add_output("y", formula(graph.input("x", x.shape(), x.dtype())));
  return setup.evaluate(graph, {{"x", x}});
}

void check_exactly(DType from, const std::vector<Exact>& x, const Formula& formula, DType to,
                   const std::vector<Exact>& expected, Caller caller = Caller::current()) {
  INFO("line ", caller.line());
  for_each_setup([&](const Setup& setup) {
    const Array y = must(applied(setup, array_of(from, {std::ssize(x)}, x), formula)).at("y");
    CHECK(y.dtype() == to);
    CHECK(exact_values_of(y) == expected);
  });
}

Formula cast_to(DType dtype) {
  return [=](const TensorRef& x) { return cast(x, dtype); };
}

TEST_CASE("integer arithmetic is exact in all 64 bits") {
  constexpr Exact kOdd = 9007199254740993;
  check_exactly(kI64, {3, 50000, 123456}, [](const auto& x) { return remainder(x * 1000003, 1000); }, kI64,
                {9, 0, 368});
  check_exactly(kI64, {kOdd, -kOdd}, [](const auto& x) { return (x + 2) / 3; }, kI64,
                {3002399751580331, -3002399751580330});
  check_exactly(kI64, {kOdd, kOdd - 1}, [&](const auto& x) { return equal(x, kOdd); }, kI32, {1, 0});
  check_exactly(kI64, {kOdd, 2, -5},
                [](const auto& x) { return concat({sum(x, {0}, true), max(x, {0}, true), cumsum(x, 0)}, 0); }, kI64,
                {kOdd - 3, kOdd, kOdd, kOdd + 2, kOdd - 3});
  check_exactly(kI64, {kOdd - 1, kOdd}, [](const auto& x) { return argmax(x); }, kI32, {1});
  check_exactly(kI64, {3037000499, 1}, [](const auto& x) { return matmul(reshape(x, {1, 2}), reshape(x, {2, 1})); },
                kI64, {9223372030926249002});
  check_exactly(kI32, {-7, 7}, [](const auto& x) { return concat({fmod(x, 3), remainder(x, 3), remainder(x, -3)}, 0); },
                kI32, {-1, 1, 2, 1, -1, -2});
}

TEST_CASE("integers wrap around as their type does") {
  check_exactly(kI64, {INT64_MAX, INT64_MIN}, [](const auto& x) { return x + x / -1 + abs(x); }, kI64,
                {INT64_MAX, INT64_MIN});
  check_exactly(kI32, {INT32_MAX, 123456789}, [](const auto& x) { return x * x; }, kI32, {1, -1757895751});
  check_exactly(kU8, {200, 3}, [](const auto& x) { return (x + x) / 2 - 4; }, kU8, {68, 255});
  check_exactly(kI8, {-128, 100, 100},
                [](const auto& x) { return concat({-x, sum(abs(x), {0}, true), min(x, {0}, true)}, 0); }, kI8,
                {-128, -100, -100, 72, -128});
  check_exactly(kI8, {}, [](const auto& x) { return concat({max(x, {0}, true), min(x, {0}, true)}, 0); }, kI8,
                {-128, 127});
  check_exactly(kI32, {5, 200, -129}, cast_to(kI8), kI8, {5, -56, 127});
  check_exactly(kI64, {0, 4294967296, -1}, cast_to(kBool), kBool, {0, 1, 1});
}

TEST_CASE("a cast to a float rounds once, to the nearest") {
  check_exactly(kF32, {0.1, 2049, 70000, 3e-8}, [](const auto& x) { return cast(cast(x, kF16), kF32); }, kF32,
                {0.0999755859375, 2048, kInf, 0x1p-24});
  check_exactly(kF32, {257, 259, 3.4e38}, cast_to(kBf16), kBf16, {256, 260, kInf});
  check_exactly(kF64, {2049 + 0x1p-30}, cast_to(kF16), kF16, {2050});
  check_exactly(kF32, {0, 1, 200.7}, cast_to(kU8), kU8, {0, 1, 200});
  check_exactly(kF32, {1e20, -5.5}, [](const auto& x) { return fmod(x, 3); }, kF32, {2, -2.5});
}

TEST_CASE("each operation on a narrow float rounds its result") {
  check_exactly(kF16, {2048}, [](const auto& x) { return x + 1 + 1; }, kF16, {2048});
  check_exactly(kF16, {300}, [](const auto& x) { return x * x / 300; }, kF16, {kInf});
}

TEST_CASE("what has no integer result fails the run, or the build") {
  for_each_setup([](const Setup& setup) {
    check_error(applied(setup, floats({2}, {1, 256}), cast_to(kU8)), {"above 255", "a u8"});
    check_error(applied(setup, floats({1}, {kNan}), cast_to(kI64)), {"NaN", "an i64"});
    check_error(applied(setup, ints({2}, {1, 0}), [](const auto& x) { return 6 / x; }), {"node \"y\"", "divided by 0"});
    const auto look_up = [](const TensorRef& x) { return embedding(x, x.graph().parameter("table", {3, 2})); };
    check_error(applied(setup, array_of(kI64, {1}, {4294967297}), look_up),
                {"index 2147483647 or more is out of range"});
  });
  check_error(applied(on_cpu(), array_of(kU8, {1}, {1}), [](const auto& x) { return x + 256; }),
              {"256 cannot be a u8"});
  check_error(applied(on_cpu(), ints({1}, {1}), [](const auto& x) { return x * 0.5; }), {"0.5 cannot be an i32"});
  check_error(applied(on_cpu(), array_of(kF16, {1}, {1}), [](const auto& x) { return x + cast(x, kF32); }),
              {"f16", "f32"});
}

TEST_CASE("softmax, its loss and the normalisations sum in f32, whatever their type") {
  constexpr int64_t kClasses = 50000;
  for (const DType dtype : {kF16, kBf16}) {
    CAPTURE(std::string(name_of(dtype)));
    Graph graph;
    const TensorRef label = graph.input("label", {kBatch}, kU8);
    const TensorRef logits = graph.parameter("logits", {1, kClasses}, Init::constant(300), dtype);
    const TensorRef ones = graph.parameter("ones", {kClasses}, Init::constant(1), dtype);
    const TensorRef x = broadcast_to(logits, {kBatch, kClasses});
    graph.add_output("softmax", softmax(x));
    graph.add_output("log_softmax", log_softmax(x));
    graph.add_output("rms_norm", rms_norm(x, ones));
    graph.add_output("layer_norm", layer_norm(x, ones, ones));
    graph.add_output("loss", softmax_cross_entropy(x, label));
    graph.set_loss(graph.find("loss"));

    // 1 / 50000 is a subnormal f16, and so has only nine digits.
    const double tolerance = dtype == kF16 ? 0x1p-9 : 0x1p-8;
    const auto check_all = [&](const Array& found, double expected, int64_t first = 0) {
      CHECK(found.dtype() == dtype);
      const std::vector<double> values = values_of(found);
      const auto [least, most] = std::ranges::minmax(std::span(values).subspan(first));
      CHECK(std::abs(least / expected - 1) <= tolerance);
      CHECK(std::abs(most / expected - 1) <= tolerance);
    };
    for_each_setup([&](const Setup& setup) {
      const Arrays found = must(setup.evaluate(graph, {{"label", array_of(kU8, {1}, {0})}}));
      check_all(found.at("softmax"), 1.0 / kClasses);
      check_all(found.at("log_softmax"), -std::log(kClasses));
      check_all(found.at("loss"), std::log(kClasses));
      check_all(found.at("rms_norm"), 1);
      check_all(found.at("layer_norm"), 1);
      check_all(found.at("logits.grad"), 1.0 / kClasses, /*first=*/1);
    });
  }
}

TEST_CASE("an image of bytes is read by the kernel that needs it") {
  Graph graph;
  graph.add_output("y", cast(graph.input("image", {kBatch, 64}, kU8), kF32) / 255 - 0.5);
  Program program = on_cpu().compile(graph);
  CHECK(count_of("map [", program.list_kernels()) == 1);

  const std::vector<uint8_t> pixels(64, 255);
  must(program.bind("image", pixels));
  must(program.run());
  check_values(must(program.read("y")), std::vector(64, 0.5));
}

TEST_CASE("integers are converted as they are bound and read, unless one does not fit") {
  Graph graph;
  graph.add_output("y", graph.input("x", {kBatch}, kI64) * 2);
  Program program = on_any().compile(graph);
  std::vector<int32_t> values = {1, INT32_MAX};
  must(program.bind("x", values));
  must(program.run());
  std::vector<int64_t> wide(2);
  must(program.read("y", wide));
  CHECK(wide == std::vector<int64_t>{2, 4294967294});
  check_error(program.read("y", values), {"output \"y\"", "row 1 holds 4294967294"});
}

TEST_CASE("the numbers in a document keep all 64 bits, as it is read and written") {
  const Graph read = must(parse_graph(R"({"lazuli": 1,
      "parameters": [{"name": "p", "shape": [1], "dtype": "i64", "init": {"constant": 9007199254740993}}], "nodes": [
      {"name": "difference", "op": "sub", "inputs": ["p", 9007199254740995]},
      {"name": "y", "op": "pad", "inputs": ["difference"], "padding": [1, 0], "value": 9223372036854775807}],
      "outputs": ["p", "y"]})"));
  for (const Graph& graph : {read, must(parse_graph(must(graph_document(read))))}) {
    const Arrays found = must(on_any().evaluate(graph));
    CHECK(exact_values_of(found.at("p")) == std::vector<Exact>{9007199254740993});
    CHECK(exact_values_of(found.at("y")) == std::vector<Exact>{INT64_MAX, -2});
  }
}

TEST_CASE("every type is saved and loaded as it is") {
  const Folder folder;
  for (const DTypeTraits& type : kDTypes) {
    CAPTURE(std::string(type.name));
    const Array values = array_of(type.dtype, {3}, {type.lowest, 1, type.highest});
    Graph graph;
    graph.add_output("y",
                     concat({graph.parameter("w", values), reshape(graph.constant(type.highest, type.dtype), {1})}, 0));
    must(save_graph(folder / "graph.safetensors", graph, must(Parameters::create(graph, on_cpu().device))));
    must(
        save_arrays(folder / "y.safetensors", must(on_any().evaluate(must(load_graph(folder / "graph.safetensors"))))));

    const Array y = must(load_stored_arrays(folder / "y.safetensors")).at("y");
    CHECK(y.dtype() == type.dtype);
    CHECK(exact_values_of(y) == std::vector<Exact>{type.lowest, 1, type.highest, type.highest});
  }
}

}  // namespace
}  // namespace lazuli::testing
