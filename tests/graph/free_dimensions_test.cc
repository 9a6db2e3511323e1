#include <numeric>
#include "lazuli/io/document.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Dim length() { return Dim("length"); }

Array run_once(Program& program, const Arrays& data) {
  must(program.bind(data));
  must(program.run());
  return must(program.read("y"));
}

TEST_CASE("shape rules work on free sizes, and errors print them") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, length(), 6});
  const TensorRef past = graph.input("past", {kBatch, Dim("past"), 6});
  const TensorRef image = graph.input("image", {kBatch, 3, Dim("height"), 9});
  CHECK(concat({past, x}, 1).shape().to_string() == "[batch, length + past, 6]");
  CHECK(reshape(x, {kBatch, -1, 2}).shape().to_string() == "[batch, 3 * length, 2]");
  CHECK(conv2d("c", image, 4, 3, {.stride = 2, .padding = 1}).shape().to_string() == "[batch, 4, (height + 1) / 2, 5]");
  must(graph.status());

  add(x, past);
  check_error(graph.status(), {"add", "[batch, length, 6]", "[batch, past, 6]"});
}

TEST_CASE("what has no size is refused") {
  const auto error_of = [](const auto& build) {
    Graph graph;
    build(graph, graph.input("x", {kBatch, length()}));
    return graph.status();
  };
  check_error(error_of([](Graph& graph, const TensorRef&) { graph.parameter("w", {length()}); }),
              {"parameter", "[length]"});
  check_error(error_of([](Graph& graph, const TensorRef&) { graph.input("y", {2 * length()}); }), {"2 * length"});
  check_error(error_of([](Graph&, const TensorRef& x) { slice(x, 1, 0, Dim("width")); }),
              {"no input has a dimension \"width\""});
  check_error(error_of([](Graph&, const TensorRef& x) { reshape(x, {kBatch, length(), 2}); }), {"[batch, length, 2]"});
}

TEST_CASE("one program runs at many sizes in turn") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, length()});
  const TensorRef positions = graph.parameter("positions", floats({4}, {10, 20, 30, 40}));
  graph.add_output("y", (x + slice(positions, 0, 0, length())) / graph.constant(length()));

  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    for (int round = 0; round < 2; ++round) {
      check_values(run_once(program, {{"x", floats({1, 2}, {2, 4})}}), {6, 12});
      check_values(run_once(program, {{"x", floats({2, 1}, {1, 2})}}), {11, 12});
      check_values(run_once(program, {{"x", filled({1, 4}, 0)}}), {2.5, 5, 7.5, 10});
      CHECK(run_once(program, {{"x", filled({3, 0}, 0)}}).shape() == Shape{3, 0});

      must(program.bind("x", filled({1, 5}, 0)));
      check_error(program.run(), {"at length=5", "slice", "stop 5"});
    }

    must(program.parameters().set_all({{"positions", floats({4}, {2, 4, 0, 0})}}));
    check_values(run_once(program, {{"x", floats({1, 2}, {2, 4})}}), {2, 4});
  });
}

TEST_CASE("inputs have to agree on a dimension, and plain values need a shape if several are free") {
  Graph graph;
  const TensorRef a = graph.input("a", {kBatch, length()});
  graph.add_output("y", a * graph.input("b", {length()}));
  Program program = on_cpu().compile(graph);
  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  check_error(program.bind("a", values), {"input \"a\"", "need a shape"});
  must(program.bind("a", values, {2, 3}));
  must(program.bind("b", values));
  check_error(program.run(), {R"("length" is 3 in input "a" but 6 in "b")"});

  must(program.bind("b", std::span(values).first(3)));
  must(program.run());
  check_values(must(program.read("y")), {1, 4, 9, 4, 10, 18});
}

TEST_CASE("an axis of size 0 gives what each operation gives for nothing") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, length(), 2});
  const TensorRef w = graph.parameter("w", floats({2}, {1, 2}));
  graph.add_output("sum", sum(x * w, {1}));
  graph.add_output("max", max(x, {1}));
  graph.add_output("gram", matmul(transpose(x, {0, 2, 1}), softmax(x, 1)));
  graph.add_output("joined", concat({x, broadcast_to(w, {kBatch, 1, 2})}, 1));
  graph.set_loss(sum(graph.find("sum"), {1}));

  for_each_setup([&](const Setup& setup) {
    const Arrays found = must(setup.evaluate(graph, {{"x", filled({1, 0, 2}, 0)}}));
    check_values(found.at("sum"), {0, 0});
    check_values(found.at("max"), {-kInf, -kInf});
    check_values(found.at("gram"), {0, 0, 0, 0});
    check_values(found.at("joined"), {1, 2});
    check_values(found.at("w.grad"), {0, 0});
  });
}

TEST_CASE("the batch may lie on any axis, or be merged with another") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, kBatch});
  graph.add_output("y", cumsum(reshape(transpose(x, {1, 0}), {-1}), 0));
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    check_values(run_once(program, {{"x", floats({2, 2}, {1, 2, 3, 4})}}), {1, 4, 6, 10});
    check_values(run_once(program, {{"x", floats({2, 1}, {5, 6})}}), {5, 11});
  });

  Evaluator evaluator = must(Evaluator::create(graph, must(Parameters::create(graph, on_cpu().device))));
  check_error(evaluator.run({{"x", filled({2, 4}, 1)}}, /*batch=*/2), {"cannot be cut"});
}

TEST_CASE("a document keeps its free dimensions, unless they are fixed as it is read") {
  const char* const text = R"({"lazuli": 1, "inputs": [{"name": "x", "shape": ["batch", "my length", 4]}], "nodes": [
      {"name": "halves", "op": "reshape", "inputs": ["x"], "shape": ["batch", -1, 2]},
      {"name": "y", "op": "slice", "inputs": ["halves"], "axis": 1, "start": "'my length'", "stop": "2 * 'my length'"}],
      "outputs": ["y"]})";
  const Graph graph = must(parse_graph(must(graph_document(must(parse_graph(text))))));
  CHECK(graph.find("y").shape() == Shape{kBatch, Dim("my length"), 2});
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({1, 1, 4}, {1, 2, 3, 4})}})).at("y"), {3, 4});

  CHECK(must(parse_graph(text, {.dims = {{"my length", 3}}})).find("y").shape() == Shape{kBatch, 3, 2});
  check_error(parse_graph(text, {.dims = {{"length", 3}}}), {"no dimension \"length\"", "\"my length\""});
}

}  // namespace
}  // namespace lazuli::testing
