// Small inputs that have broken other engines, on every back end, optimised and not.
#include <bit>
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// Makes `function` of a parameter "x" the output "y" and the loss, and checks y and x's gradient.
void check_case(const Array& x, const std::function<TensorRef(TensorRef)>& function, const std::vector<double>& y,
                const std::vector<double>& gradient = {}, const Arrays& data = {}, Caller caller = Caller::current()) {
  Graph graph;
  graph.add_output("y", function(graph.parameter("x", x)));
  graph.set_loss(graph.find("y"));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, data), caller);
    check_values(results.at("y"), y, 1e-6, caller);
    if (!gradient.empty()) check_values(results.at("x.grad"), gradient, 1e-6, caller);
  });
}

TensorRef labels(const TensorRef& beside, int64_t count) { return beside.graph().input("label", {count}, DType::kI32); }

auto with_target(const std::vector<float>& target) {
  return [=](const TensorRef& x) {
    return softmax_cross_entropy(x, x.graph().parameter("target", floats(x.shape(), target)));
  };
}

TEST_CASE("softmax subtracts each row's own maximum") {
  const double high = 0.7310586;
  check_case(floats({2, 2}, {500, 499, -110, -111}), [](const auto& x) { return softmax(x); },
             {high, 1 - high, high, 1 - high});
  check_case(floats({2, 2}, {500, -110, 499, -111}), [](const auto& x) { return softmax(x, 0); },
             {high, high, 1 - high, 1 - high});
}

TEST_CASE("an offset that all logits share costs no precision") {
  check_case(filled({1, 3}, 3e8), [](const auto& x) { return softmax_cross_entropy(x, labels(x, 1)); }, {1.0986123},
             {1. / 3, 1. / 3, -2. / 3}, {{"label", ints({1}, {2})}});
}

TEST_CASE("a row that is all masked gives zeros and no gradient") {
  const Array x = floats({2, 2}, {-kInf, -kInf, 0, 0});
  const auto weights = [](const TensorRef& beside) { return beside.graph().parameter("w", floats({2}, {1, 3})); };
  check_case(x, [&](const auto& t) { return softmax(t) * weights(t); }, {0, 0, 0.5, 1.5}, {0, 0, -0.5, 0.5});
  check_case(x, [](const auto& t) { return log_softmax(t); }, {-kInf, -kInf, -M_LN2, -M_LN2}, {0, 0, 0, 0});
  check_case(x, [](const auto& t) { return softmax_cross_entropy(t, labels(t, 2)); }, {kInf, M_LN2}, {0, 0, -0.5, 0.5},
             {{"label", ints({2}, {0, 0})}});
}

TEST_CASE("a NaN among masked logits is not lost, wherever it stands in a long row") {
  constexpr int64_t kLength = 4200;
  const std::vector<int64_t> positions = {0, 2047, 2048, kLength - 1};
  const Array x = filled({std::ssize(positions), kLength}, -kInf);
  for (int64_t row = 0; row < std::ssize(positions); ++row) x.set(row * kLength + positions[row], kNan);
  check_case(x, [](const auto& t) { return softmax(t); }, std::vector<double>(x.shape().elements(), kNan));
}

TEST_CASE("a masked logit with no weight adds nothing, but a weight of 0 does not mask NaN") {
  check_case(floats({1, 3}, {0, -kInf, 0}), with_target({1, 0, 0}), {0.6931472}, {-0.5, 0, 0.5});
  check_case(floats({1, 3}, {0, kNan, 0}), with_target({1, 0, 0}), {kNan});
}

TEST_CASE("a target need not sum to 1") { check_case(filled({1, 2}, 0), with_target({2, 0}), {1.3862944}, {-1, 1}); }

TEST_CASE("absent labels give no loss and no gradient") {
  check_case(floats({2, 2}, {1, 2, kNan, 4}), [](const auto& x) { return softmax_cross_entropy(x, labels(x, 2)); },
             {0, 0}, {0, 0, 0, 0}, {{"label", ints({2}, {-1, -1})}});
}

TEST_CASE("functions saturate and pass NaN on") {
  check_case(floats({3}, {-200, 200, kNan}), [](const auto& x) { return sigmoid(x); }, {0, 1, kNan});
  check_case(floats({2}, {0, -1}), [](const auto& x) { return log(x); }, {-kInf, kNan});
  check_case(floats({2}, {kNan, -kInf}), [](const auto& x) { return relu(x); }, {kNan, 0});
  check_case(floats({2}, {kNan, kInf}), [](const auto& x) { return clamp(x, -1, 1); }, {kNan, 1});
  check_case(floats({2, 2}, {kNan, 1, 1, kNan}), [](const auto& x) { return max(x, {0}); }, {kNan, kNan});
}

TEST_CASE("the derivative is 0 at a kink") {
  for (const double power : {0.5, 1.0, 2.0, 2.6}) {
    check_case(filled({2}, 0.75), [&](const auto& x) { return abs_power_error(x, 0.75, power); }, {0, 0}, {0, 0});
    check_case(filled({1}, 0), [&](const auto& x) { return abs_pow(x, power); }, {0}, {0});
  }
  const Array ends = floats({2}, {0, 1});
  check_case(ends, [](const auto& x) { return crelu(x) + screlu(x) + clamp(x, 0, 1); }, {0, 3}, {0, 0});
  check_case(ends, [](const auto& x) { return relu(x) + abs(x); }, {0, 2}, {0, 2});
}

TEST_CASE("ties share the gradient") {
  check_case(floats({3}, {2, 2, 1}), [](const auto& x) { return max(x, {0}); }, {2}, {0.5, 0.5, 0});
  check_case(floats({3}, {0, 1, 2}), [](const auto& x) { return minimum(x, 1); }, {0, 1, 1}, {1, 0.5, 0});
}

TEST_CASE("one tensor can be both operands") {
  check_case(floats({2, 1}, {2, 3}), [](const auto& x) { return sum(matmul(x, transpose(x, {1, 0})), {0, 1}); }, {25},
             {10, 10});
}

TEST_CASE("no algebra hides a NaN") {
  check_case(filled({1}, kNan), [](const auto& x) { return 5 + 0 * x; }, {kNan});
  check_case(filled({1}, kInf), [](const auto& x) { return x + neg(x); }, {kNan});
}

TEST_CASE("odd sizes are multiplied whole") {
  check_case(
      filled({7, 33}, 1), [](const auto& x) { return matmul(x, x.graph().parameter("b", filled({33, 5}, 1))); },
      std::vector<double>(35, 33));
}

TEST_CASE("repeated indices add up") {
  const auto weighted = [](const TensorRef& x) {
    Graph graph = x.graph();
    return take(x, graph.input("i", {1, 3}, DType::kI32)) * graph.parameter("upstream", floats({3}, {1, 10, 100}));
  };
  check_case(floats({1, 3}, {1, 2, 3}), weighted, {3, 10, 300}, {10, 0, 101}, {{"i", ints({1, 3}, {2, 0, 2})}});
}

TEST_CASE("a long row sums accurately, also past the length of a row kernel") {
  for (const int64_t length : {50'000, 100'000}) {
    check_case(
        filled({length}, 0), [&](const auto& x) { return softmax(x) * static_cast<double>(length); },
        std::vector<double>(length, 1));
  }
  check_case(filled({2, 100'000}, 0), [](const auto& x) { return softmax_cross_entropy(x, labels(x, 2)); },
             {std::log(1e5), 0}, {}, {{"label", ints({2}, {99'999, -1})}});
}

TEST_CASE("a tensor past 2^31 elements is planned at its whole size") {
  Graph graph;
  graph.add_output("y", graph.input("x", {kBatch, 1}) * graph.input("row", {32'768}));
  for_each_setup(
      [&](const Setup& setup) { CHECK(setup.compile(graph).memory_use(65'537).working >= 65'537.0 * 32'768 * 4); });
}

TEST_CASE("names never become a kernel's source") {
  const std::string name = "*/ \"'\\\n#error é <b>%s{}";
  Graph graph;
  const TensorRef rows =
      embedding(graph.input(name, {kBatch}, DType::kI32), graph.parameter(name + "w", filled({2, 1}, 3)));
  graph.add_output(name + "y", square(graph.name(name + "rows", rows)));
  for_each_setup([&](const Setup& setup) {
    check_values(must(setup.evaluate(graph, {{name, ints({1}, {1})}})).at(name + "y"), {9});
    check_error(setup.evaluate(graph, {{name, ints({1}, {2})}}), {R"(\\\n#error é <b>%s{})"});
  });
}

TEST_CASE("fan-out gives the same gradient on every run") {
  Graph graph;
  const TensorRef x = graph.parameter("x", {}, Init::constant(3));
  const TensorRef h = 2 * x;
  graph.add_output("y", h * h + h);
  graph.add_output("slope", gradient(graph.find("y"), x));
  for_each_setup([&](const Setup& setup) {
    Program program = setup.compile(graph);
    for (int run = 0; run < 2; ++run) {
      must(program.run());
      check_values(must(program.read("y")), {42});
      check_values(must(program.read("slope")), {26});
    }
  });
}

TEST_CASE("an intermediate that is wanted survives fusion") {
  Graph graph;
  graph.add_output("z", graph.input("x", {kBatch}) - 2);
  graph.add_output("y", relu(graph.find("z")));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", floats({2}, {1, 5})}}));
    check_values(results.at("z"), {-1, 3});
    check_values(results.at("y"), {0, 3});
  });
}

TEST_CASE("one program serves every batch size, and forgets a NaN") {
  Graph graph;
  const TensorRef y =
      matmul(graph.input("x", {kBatch, 2}), graph.parameter("w", floats({2, 1}, {2, 1}))) + graph.parameter("b", {1});
  graph.add_output("y", y);
  graph.set_loss(y);
  for_each_setup([&](const Setup& setup) {
    Evaluator evaluator = must(Evaluator::create(graph, must(Parameters::create(graph, setup.device)),
                                                 {.gradients = true, .optimize = setup.optimize}));
    for (const int64_t batch : {5, 1, 7, 0, 1025, 65536}) {
      CAPTURE(batch);
      must(evaluator.run({{"x", filled({batch + 3, 2}, kNan)}}));
      std::vector<float> x;
      std::vector<double> expected;
      for (int64_t row = 0; row < batch; ++row) {
        x.insert(x.end(), {static_cast<float>(row), 1});
        expected.push_back(2 * static_cast<double>(row) + 1);
      }
      const Arrays results = must(evaluator.run({{"x", floats({batch, 2}, x)}}));
      const double any = batch > 0 ? 1 : 0;
      CHECK(results.at("y").shape() == Shape{batch, 1});
      check_values(results.at("y"), expected);
      check_values(results.at("w.grad"), {any * static_cast<double>(batch - 1) / 2, any}, 1e-5);
      check_values(results.at("b.grad"), {any}, 1e-5);
    }
  });
}

TEST_CASE("constants keep every bit") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 1});
  graph.add_output("scaled", x * 1.00000012);
  graph.add_output("masked", take(x, graph.input("i", {kBatch, 1}, DType::kI32), -kInf));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", filled({1, 1}, 1)}, {"i", ints({1, 1}, {-1})}}));
    CHECK(std::bit_cast<uint32_t>(results.at("scaled").values()[0]) == 0x3F800001);
    check_values(results.at("masked"), {-kInf});
  });
}

TEST_CASE("a bad index is the same error everywhere, and changes no parameter") {
  using Use = std::function<TensorRef(TensorRef, TensorRef)>;
  const auto column = [](const TensorRef& index) { return reshape(index, {kBatch, 1}); };
  const std::vector<Use> uses = {
      [](const auto& x, const auto& index) { return select(x, index, 3); },
      [](const auto& x, const auto& index) { return select(x.graph().find("w"), index, 3); },
      [&](const auto& x, const auto& index) { return take(x, column(index)); },
      [&](const auto& x, const auto& index) {
        return sparse_matmul(column(index), reshape(x.graph().find("w"), {3, 1}));
      },
      [](const auto& x, const auto& index) { return softmax_cross_entropy(x, index); },
  };
  for (const Use& use : uses) {
    Graph graph;
    graph.input("x", {kBatch, 3});
    const TensorRef x = graph.find("x") * graph.parameter("w", {3}, Init::constant(1));
    graph.set_loss(use(x, graph.input("bucket", {kBatch}, DType::kI32)) + sum(x, {0, 1}));
    for_each_setup([&](const Setup& setup) {
      Trainer trainer = must(Trainer::create(graph, setup.device, AdamW(), {.optimize = setup.optimize}));
      must(trainer.bind("x", filled({3, 3}, 1)));
      for (const int32_t bad : {3, -7, INT32_MIN}) {
        must(trainer.bind("bucket", ints({3}, {0, bad, 9})));
        const absl::Status status = trainer.step();
        CHECK(absl::IsOutOfRange(status));
        CHECK(status.message() ==
              absl::StrFormat(
                  "step 1: input \"bucket\", row 1: index %d%s is out of range; it must be 0 to 2, or -1 for absent",
                  bad, bad == INT32_MIN ? " or less" : ""));
        check_values(must(trainer.parameters().get("w")), {1, 1, 1}, 0);
      }
      must(trainer.bind("bucket", ints({3}, {0, -1, 2})));
      must(trainer.step());
      CHECK(must(trainer.parameters().get("w")).values()[0] < 1);
    });
  }
}

TEST_CASE("30,000 equal contributions add up accurately") {
  constexpr int64_t kCount = 30'000;
  Graph graph;
  const TensorRef index = graph.input("index", {kBatch, 1}, DType::kI32);
  const TensorRef x = graph.input("x", {kBatch, 1});
  const TensorRef y = sparse_matmul(index, graph.parameter("sparse", {2, 1})) +
                      select(graph.parameter("selected", {2}), reshape(index, {kBatch}), 2) +
                      matmul(x, graph.parameter("dense", {1, 1})) + graph.parameter("bias", {1});
  const TensorRef wide = mean(x * graph.parameter("wide", {300}), {1}, true) * 300;
  const TensorRef stacked = matmul(graph.parameter("left", {2, 1}), reshape(repeat(x, 1, 2), {kBatch, 1, 2}));
  graph.set_loss(mean(y + wide + reshape(sum(stacked, {1, 2}), {kBatch, 1}) / 2, {0}));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(
        setup.evaluate(graph, {{"index", ints({kCount, 1}, std::vector(kCount, 1))}, {"x", filled({kCount, 1}, 1)}}));
    for (const char* name : {"sparse.grad", "selected.grad"}) check_values(results.at(name), {0, 1}, 1e-4);
    for (const char* name : {"dense.grad", "bias.grad"}) check_values(results.at(name), {1}, 1e-4);
    check_values(results.at("wide.grad"), std::vector<double>(300, 1), 1e-4);
    check_values(results.at("left.grad"), {1, 1}, 1e-4);
  });
}

TEST_CASE("a bad axis is an error with the axis and the rank") {
  for (const int64_t axis : {2, -3}) {
    Graph graph;
    softmax(graph.input("x", {kBatch, 4}), axis);
    check_error(graph.status(), {"softmax", "axis " + std::to_string(axis), "rank 2"});
  }
}

TEST_CASE("Ranger's slow weights start as a copy of the weights") {
  Graph graph;
  graph.set_loss(graph.parameter("w", {2}));
  for_each_setup([&](const Setup& setup) {
    Trainer trainer = must(Trainer::create(graph, setup.device, Ranger{.rate = 0}, {.optimize = setup.optimize}));
    must(trainer.parameters().set_all({{"w", floats({2}, {3, -0.125})}}));
    for (int step = 0; step < 7; ++step) must(trainer.step());
    check_values(must(trainer.parameters().get("w")), {3, -0.125}, 0);
  });
}

TEST_CASE("a change of rate takes effect in the next step") {
  Graph graph;
  graph.set_loss(graph.parameter("w", {}, Init::constant(1)));
  for_each_setup([&](const Setup& setup) {
    Trainer trainer =
        must(Trainer::create(graph, setup.device, AdamW{.weight_decay = 0}, {.optimize = setup.optimize}));
    for (const auto& [rate, weight] : {std::pair(0.1, 0.9), {0.1, 0.8}, {0.01, 0.79}}) {
      must(trainer.set_rate(rate));
      must(trainer.step());
      check_values(must(trainer.parameters().get("w")), {weight});
    }
  });
}

}  // namespace
}  // namespace lazuli::testing
