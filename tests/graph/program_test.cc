#include <atomic>
#include <thread>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Graph scaled_sum() {
  Graph graph;
  graph.add_output(
      "y", graph.input("a", {kBatch, 2}) * graph.parameter("w", floats({2}, {1, 10})) + graph.input("b", {kBatch, 1}));
  return graph;
}

TEST_CASE("every run reads the caller's memory as it is then") {
  for_each_setup([](const Setup& setup) {
    Program program = setup.compile(scaled_sum());
    std::vector<float> a = {1, 2};
    must(program.bind("a", a));
    must(program.bind("b", must(Buffer::from(setup.device, {kBatch, 1}, std::vector<float>{100}))));
    must(program.run());
    check_values(must(program.read("y")), {101, 120});
    a[1] = 3;
    must(program.launch());
    must(program.wait());
    std::vector<float> y(2);
    must(program.read("y", y));
    CHECK(y == std::vector<float>{101, 130});
  });
}

TEST_CASE("wrong bindings and reads are errors, after which the program still runs") {
  Program program = on_cpu().compile(scaled_sum());
  const std::vector<float> three(3);
  const std::vector<int32_t> integers(2);
  check_error(program.read("y"), {"before a successful run"});
  check_error(program.bind("c", three), {"no input \"c\""});
  check_error(program.bind("a", three), {"input \"a\"", "f32[batch, 2]", "3 f32 values"});
  check_error(program.bind("a", integers), {"2 i32 values"});
  check_error(program.bind("a", filled({2, 1}, 0)), {"f32[2, 1]"});
  check_error(program.bind("b", must(Buffer::zeros(on_reference().device, {DType::kF32, {kBatch, 1}}, 1))),
              {"another device"});
  must(program.bind("a", filled({2, 2}, 1)));
  check_error(program.run(), {"input \"b\" is not bound"});
  must(program.bind("b", three));
  check_error(program.run(), {"mismatched batch sizes", "\"a\" has 2", "\"b\" has 3"});

  must(program.bind("b", filled({2, 1}, 0)));
  must(program.run());
  std::vector<float> too_few(3);
  check_error(program.read("y", too_few), {"output \"y\"", "f32[2, 2]"});
  check_error(program.read("w"), {"\"w\" is not among the outputs"});
  check_values(must(program.read("y")), {1, 10, 1, 10});
  check_error(Program::compile(scaled_sum(), on_cpu().device, {std::vector<std::string>{"z"}}), {"no tensor \"z\""});
  check_error(Program::compile(Graph(), on_cpu().device), {"no outputs"});
}

TEST_CASE("working memory that does not fit is an error, after which a smaller batch runs") {
  Graph graph;
  graph.add_output("y", repeat(graph.input("x", {kBatch, 1}), 1, 1 << 20));
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    must(program.bind("x", filled({1 << 22, 1}, 1)));
    check_error(program.run(), {"batch size 4194304", "16.0 TiB does not fit in memory"});
    must(program.bind("x", filled({1, 1}, 1)));
    must(program.run());
  });
  graph.parameter("huge", {1 << 20, 1 << 20});
  check_error(Program::compile(graph, on_cpu().device), {"parameter \"huge\"", "does not fit in memory"});
}

TEST_CASE("parameters are read and set by name, whole or not at all") {
  const Parameters parameters = must(Parameters::create(small_classifier(), on_cpu().device));
  must(parameters.set("out.bias", std::vector<float>{1, 2, 3}));
  check_error(parameters.set("out.bias", std::vector<float>{1, 2}), {"parameter \"out.bias\"", "f32[3]"});
  check_error(parameters.set_all({{"out.bias", filled({3}, 0)}, {"wrong", filled({3}, 0)}}),
              {"no parameter \"wrong\""});
  check_values(must(parameters.get("out.bias")), {1, 2, 3});
  check_error(Program::compile(small_classifier(4, 9), parameters), {"hidden.weight", "f32[4, 9]", "f32[4, 8]"});
  check_error(Program::compile(scaled_sum(), parameters), {"no parameter \"w\""});
}

TEST_CASE("programs on separate threads share a device and give the same bits as alone") {
  const Graph graph = small_classifier(64, 256);
  const Arrays data = classifier_data(300, 64);
  const Setup setup = on_cpu();
  const Arrays alone = must(setup.evaluate(graph, data));
  std::atomic<int> agreeing = 0;
  {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int run = 0; run < 10; ++run) agreeing += same_bits(setup.evaluate(graph, data).value(), alone) ? 1 : 0;
      });
    }
  }
  CHECK(agreeing == 30);
}

TEST_CASE("inference beside training sees one whole version of the parameters") {
  // Each step lowers every element of both by exactly 1.
  Graph graph;
  const TensorRef first = graph.parameter("first", {50'000});
  const TensorRef second = graph.parameter("second", {50'001});
  graph.set_loss(sum(first, {0}) + sum(second, {0}));
  graph.add_output("spread", maximum(max(first, {0}), max(second, {0})) + maximum(max(-first, {0}), max(-second, {0})));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, Sgd{.rate = 1, .momentum = 0}));

  std::atomic<int> runs = 0;
  std::atomic<int> torn = 0;
  {
    const auto infer = [&](const std::stop_token& stop) {
      Program program = Program::compile(graph, trainer.parameters()).value();
      for (; !stop.stop_requested(); ++runs) {
        if (!program.run().ok() || program.read("spread").value().values()[0] != 0) ++torn;
      }
    };
    const std::jthread one(infer);
    const std::jthread another(infer);
    while (trainer.steps() < 200 || runs < 200) must(trainer.step());
  }
  CHECK(torn == 0);
  CHECK(must(trainer.parameters().get("second")).values().back() == -trainer.steps());
}

}  // namespace
}  // namespace lazuli::testing
