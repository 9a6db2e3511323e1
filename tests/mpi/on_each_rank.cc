// The library's side. mpirun starts these tests on every rank, and each compares itself with a trainer of its own.
#include <mpi.h>

#include <cstdlib>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Group join_world() {
  static const bool has_started = MPI_Init(nullptr, nullptr) == MPI_SUCCESS && std::atexit([] { MPI_Finalize(); }) == 0;
  REQUIRE(has_started);
  return must(Group::join());
}

Device device_in(const Group& group) {
  const char* const name = std::getenv("LAZULI_TEST_DEVICE");
  return must(open_device(name != nullptr ? name : "cpu", {.group = group}));
}

/// Each rank draws other weights, and only those of rank 0 are the ones that a lone trainer has.
Trainer trainer_in(const Group& group, const Graph& graph, TrainerOptions options = {}) {
  options.group = group;
  const Parameters parameters = must(Parameters::create(graph, device_in(group), group.rank()));
  return must(Trainer::create(graph, parameters, AdamW{.rate = 0.01}, options));
}

Arrays rows_of(const Arrays& data, int64_t begin, int64_t end) {
  Arrays rows;
  for (const auto& [name, values] : data) rows[name] = must(values.rows(begin, end));
  return rows;
}

void check_same_weights(const Trainer& together, const Trainer& alone) {
  const Arrays weights = must(together.parameters().get_all());
  check_arrays(weights, must(alone.parameters().get_all()), 1e-5);
  for (const auto& [name, values] : weights) {
    INFO(name);
    const Array first = must(together.parameters().get(name));
    MPI_Bcast(first.bytes().data(), static_cast<int>(first.bytes().size()), MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(same_bits({{name, first}}, {{name, values}}));
  }
}

Graph net_with_dropout() {
  Graph graph;
  const TensorRef logits = affine("out", dropout(tanh(affine("hidden", graph.input("x", {kBatch, 4}), 8)), 0.3), 3);
  const TensorRef scale = graph.parameter("scale", converted(floats({}, {2}), DType::kF64));
  graph.set_loss(softmax_cross_entropy(logits * cast(scale, DType::kF32), graph.input("label", {kBatch}, DType::kI32)));
  return graph;
}

TEST_CASE("shares of any size, in parts and with clipping, make one process's step") {
  const Group group = join_world();
  const Graph graph = net_with_dropout();
  const Arrays data = classifier_data(12);
  // Where each of the first ranks ends. The last takes the rest.
  const std::vector<std::array<int64_t, 3>> cuts = {{0, 4, 8}, {0, 0, 1}, {0, 12, 12}, {0, 11, 11}, {0, 0, 0}};
  for (const TrainerOptions& options :
       {TrainerOptions{.seed = 5}, TrainerOptions{.clip_norm = 0.05, .parts = 2}, TrainerOptions{.optimize = false}}) {
    Trainer together = trainer_in(group, graph, options);
    Trainer alone = trainer_in({}, graph, options);
    must(alone.bind(data));
    for (const auto& cut : cuts) {
      const int rank = group.rank();
      must(together.bind(rows_of(data, cut.at(rank), rank + 1 == group.size() ? 12 : cut.at(rank + 1))));
      must(together.step());
      must(alone.step());
      CHECK(together.loss() == doctest::Approx(alone.loss()));
    }
    check_same_weights(together, alone);
    CHECK(count_of("= AllReduce", together.program().list_operations()) == 5);
  }
}

TEST_CASE("a loss without samples is counted once") {
  const Group group = join_world();
  Graph graph;
  graph.set_loss(square(graph.parameter("w", {2}, Init::constant(3))));
  Trainer trainer = must(Trainer::create(graph, device_in(group), Sgd{.rate = 0.25}, {.group = group}));
  must(trainer.step());
  CHECK(trainer.loss() == doctest::Approx(18));
  check_values(must(trainer.parameters().get("w")), {1.5, 1.5});
}

TEST_CASE("running statistics move by those of all shares together") {
  const Group group = join_world();
  Graph graph;
  const TensorRef mean = graph.parameter("mean", {1}, Init::constant(0));
  const TensorRef variance = graph.parameter("variance", {1}, Init::constant(0));
  graph.freeze(mean);
  graph.freeze(variance);
  const TensorRef one = graph.parameter("one", {1}, Init::constant(1));
  graph.set_loss(batch_norm(graph.input("x", {kBatch, 1}), one, one, mean, variance, {.momentum = 0.5}));
  Trainer trainer = trainer_in(group, graph);
  const std::array shares = {floats({2, 1}, {0, 2}), floats({3, 1}, {3, 7, 8}), floats({0, 1}, {})};
  must(trainer.bind("x", shares.at(group.rank())));
  must(trainer.step());
  check_values(must(trainer.parameters().get("mean")), {0.5 * 4});
  check_values(must(trainer.parameters().get("variance")), {0.5 * (16 + 4 + 1 + 9 + 16) / 4});
}

TEST_CASE("shares weigh by their labels in a mean over those") {
  const Group group = join_world();
  Graph graph;
  const TensorRef distances = square(graph.parameter("w", {}) - graph.input("x", {kBatch}));
  graph.set_loss(mean_over_labels(distances, graph.input("label", {kBatch}, DType::kI32)));
  const Arrays data = {{"x", floats({5}, {1, 100, 2, 6, 100})}, {"label", ints({5}, {0, -1, 0, 0, -1})}};
  for (const int64_t parts : {1, 2}) {
    Trainer trainer =
        must(Trainer::create(graph, device_in(group), Sgd{.rate = 0.5}, {.parts = parts, .group = group}));
    const std::array<int64_t, 4> cuts = {0, 2, 5, 5};
    must(trainer.bind(rows_of(data, cuts.at(group.rank()), cuts.at(group.rank() + 1))));
    must(trainer.step());
    CHECK(trainer.loss() == doctest::Approx((1 + 4 + 36) / 3.0));
    check_values(must(trainer.parameters().get("w")), {3});
  }
}

TEST_CASE("ranks with different numbers of threads keep the same bits") {
  const Group group = join_world();
  // As in Adafactor, the rule sums along rows and columns. The order of such sums depends on the threads.
  const auto rule = [](Update& update) {
    const TensorRef power = square(update.gradient());
    const TensorRef scale = sqrt(mean(power, {0}, true) * mean(power, {1}, true));
    return update.weight() - update.rate() * update.gradient() / sqrt(scale);
  };
  Graph graph;
  graph.set_loss(
      square(matmul(graph.input("x", {kBatch, 1500}), graph.parameter("w", {1500, 200}, Init::normal(0.1)))));
  const Device device = must(open_device("cpu", {.threads = 1 + 2 * group.rank()}));
  Trainer trainer =
      must(Trainer::create(graph, device, {.name = "factored", .rate = 0.01, .rule = rule}, {.group = group}));
  must(trainer.bind("x", random_floats({4, 1500}, group.rank())));
  for (int step = 0; step < 3; ++step) must(trainer.step());
  check_same_weights(trainer, trainer);
}

TEST_CASE("a gradient that is not finite on one rank fails the step on all") {
  const Group group = join_world();
  Graph graph;
  graph.set_loss(sqrt(graph.parameter("w", {}, Init::constant(1)) * graph.input("x", {kBatch})));
  Trainer trainer = trainer_in(group, graph);
  must(trainer.bind("x", filled({1}, group.rank() == 1 ? 0 : 1)));
  check_error(trainer.step(), {"step 1", "gradient of \"w\"", "not finite"});
  check_values(must(trainer.parameters().get("w")), {1}, 0);
}

TEST_CASE("one rank's error reaches all, none commits, and all can go on") {
  const Group group = join_world();
  Trainer trainer = trainer_in(group, small_classifier());
  const Arrays before = must(trainer.parameters().get_all());
  const Arrays data = classifier_data(2);
  const bool is_culprit = group.rank() == 1;

  if (!is_culprit) must(trainer.bind(data));
  check_error(trainer.step(), {"step 1: rank 1: ", "is not bound"});
  must(trainer.bind(data));
  if (is_culprit) must(trainer.bind("label", ints({2}, {0, 9})));
  const absl::Status status = trainer.step();
  check_error(status, {"rank 1: ", "row 3: index 9"});
  CHECK(absl::IsOutOfRange(status));
  must(trainer.bind(data));
  if (is_culprit) must(trainer.bind("x", filled({2, 4}, kNan)));
  check_error(trainer.step(), {"rank 1: ", "not finite"});
  check_error(group.agree(is_culprit ? absl::NotFoundError("no data") : trainer.step()), {"rank 1: no data"});
  CHECK(same_bits(must(trainer.parameters().get_all()), before));

  must(trainer.bind(data));
  must(trainer.step());
  CHECK(trainer.steps() == 1);
}

TEST_CASE("ranks that would not make the same step are refused") {
  const Group group = join_world();
  const Device device = device_in(group);
  const bool differs = group.rank() == 1;
  const auto create = [&](const Graph& graph, const Optimizer& optimizer, TrainerOptions options = {}) {
    options.group = group;
    return Trainer::create(graph, device, optimizer, options).status();
  };
  check_error(create(small_classifier(4, differs ? 9 : 8), AdamW()), {"rank 1: its graph differs", "[4,9]", "[4,8]"});
  check_error(create(small_classifier(), AdamW{.beta1 = differs ? 0.5 : 0.9}), {"rank 1: its step differs"});
  check_error(create(small_classifier(), AdamW(), {.seed = differs ? 7U : 0U}), {"rank 1: ", "seed 7", "seed 0"});
  check_error(create(small_classifier(), AdamW(), {.outputs = {"logits"}}), {"several ranks", "no outputs"});
  Graph mixing;
  mixing.set_loss(mixing.name("spread", softmax(mixing.input("x", {kBatch}) * mixing.parameter("w", {}, {}), 0)));
  check_error(create(mixing, AdamW()), {"\"spread\"", "mixes samples"});

  Trainer trainer = trainer_in(group, small_classifier());
  check_error(fit(trainer, classifier_data(9), {.batch = differs ? 4 : 3}), {"rank 1: ", "batch: 4"});
  check_error(fit(trainer, classifier_data(9, 4, 3, differs ? 2 : 1)), {"rank 1: ", "data: 9 samples"});
}

TEST_CASE("fit divides batches and validation, and rank 0 alone has the checkpoint") {
  const Group group = join_world();
  const Folder own;
  std::vector<double> losses;
  FitOptions options = {.batch = 7, .epochs = 2, .validation = classifier_data(8, 4, 3, 2)};
  options.on_step = [&](const Progress& progress) {
    if (progress.validation_loss) losses.push_back(*progress.validation_loss);
    return absl::OkStatus();
  };
  Trainer alone = trainer_in({}, net_with_dropout());
  must(fit(alone, classifier_data(22), options));
  const std::vector<double> expected = std::exchange(losses, {});

  options.checkpoint = own / "run.safetensors";
  options.resume = true;
  Trainer stopped = trainer_in(group, net_with_dropout());
  options.should_stop = [&] { return group.rank() == 1 && stopped.steps() == 3; };
  check_error(fit(stopped, classifier_data(22), options), {"rank 1: stopped after step 3"});
  CHECK(std::filesystem::exists(options.checkpoint) == (group.rank() == 0));

  options.should_stop = nullptr;
  Trainer resumed = trainer_in(group, net_with_dropout());
  must(fit(resumed, classifier_data(22), options));
  check_same_weights(resumed, alone);
  check_values(must(Array::from({std::ssize(losses)}, losses)), expected, 1e-5);
}

TEST_CASE("a rank that leaves does not keep the others waiting") {
  const Group group = join_world();
  if (group.rank() == 1) return;
  check_error(group.agree(absl::OkStatus()), {"rank 1 has left"});
  check_error(Trainer::create(small_classifier(), on_cpu().device, AdamW(), {.group = group}), {"rank 1 has left"});
}

TEST_CASE("a program can pass a communicator of its own") {
  const Group world = join_world();
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() < 2 ? 0 : 1, -world.rank(), &part);
  const Group group = must(Group::join(MPI_Comm_c2f(part)));
  MPI_Comm_free(&part);
  CHECK(group.size() == (world.rank() < 2 ? 2 : 1));
  CHECK(group.local_size() == group.size());
  CHECK(group.rank() == (world.rank() == 0 ? 1 : 0));
  CHECK(group.agree(world.rank() == 0 ? absl::UnknownError("") : absl::OkStatus()).ok() == (world.rank() == 2));
  check_error(Group::join(MPI_Comm_c2f(MPI_COMM_NULL)), {"not valid"});
}

}  // namespace
}  // namespace lazuli::testing
