// State that a program keeps between runs.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Array run_with(Program& program, const Array& x) {
  must(program.bind("x", x));
  must(program.run());
  return must(program.read("y"));
}

/// "y" is all that "x" has been so far, side by side.
Graph growing_cache() {
  Graph graph;
  const TensorRef x = check_finite(graph.input("x", {2, Dim("length")}), "x");
  const TensorRef past = graph.input("past", {2, Dim("past")});
  const TensorRef all = concat({past, x}, 1);
  graph.set_state(past, all);
  graph.add_output("y", all);
  return graph;
}

TEST_CASE("a cache grows, survives a failed run, and is emptied by a reset") {
  for_each_setup([](const Setup& setup) {
    Program program = setup.compile(must(parse_graph(must(graph_document(growing_cache())))));
    CHECK(program.inputs().size() == 1);
    check_values(run_with(program, floats({2, 2}, {1, 2, 3, 4})), {1, 2, 3, 4});
    must(program.bind("x", floats({2, 1}, {9, kNan})));
    check_error(program.run(), {"x"});
    check_values(run_with(program, floats({2, 1}, {5, 6})), {1, 2, 5, 3, 4, 6});
    program.reset();
    check_values(run_with(program, floats({2, 1}, {7, 8})), {7, 8});
  });
}

TEST_CASE("a cache is not copied, and keeps its values as it outgrows its memory") {
  Program program = on_cpu().compile(growing_cache());
  for (int step = 0; step < 60; ++step) run_with(program, filled({2, 100}, static_cast<float>(step)));
  const Array all = must(program.read("y"));
  for (int64_t i = 0; i < 12'000; i += 99) CHECK(all.at(i) == std::floor(static_cast<double>(i % 6000) / 100));
  check_text(program.list_operations(), {"Append"});
}

TEST_CASE("each program has its own memory of a stream") {
  Graph graph;
  const TensorRef memory = graph.input("memory", {kBatch});
  graph.add_output("y", memory);
  graph.set_state(memory, memory * 10 + graph.input("x", {kBatch}));
  Program first = on_any().compile(graph);
  Program second = must(Program::compile(graph, first.parameters()));
  check_values(run_with(first, floats({2}, {1, 2})), {0, 0});
  check_values(run_with(first, floats({2}, {3, 4})), {1, 2});
  check_values(run_with(second, floats({2}, {5, 6})), {0, 0});
  check_values(run_with(first, floats({2}, {0, 0})), {13, 24});

  must(first.bind("x", floats({1}, {1})));
  check_error(first.run(), {"\"memory\""});
  first.reset();
  check_values(run_with(first, floats({1}, {1})), {0});
}

TEST_CASE("pairs of inputs and outputs become state") {
  Graph graph;
  const TensorRef x = graph.input("x", {1});
  for (const std::string name : {"a", "b"}) graph.add_output("present." + name, graph.input("past." + name, {1}) + x);
  graph.add_output("y", graph.find("present.a") * graph.find("present.b"));
  Program program = on_cpu().compile(must(with_state(graph, "past.*", "present.*")));
  CHECK(program.outputs().size() == 1);
  check_values(run_with(program, floats({1}, {2})), {4});
  check_values(run_with(program, floats({1}, {1})), {9});
  check_error(with_state(graph, "past.*", "future.*"), {"future.a"});
  check_error(with_state(graph, "cache.*", "present.*"), {"cache.*"});
}

}  // namespace
}  // namespace lazuli::testing
