// NCCL and its faults, on the fake. mpirun starts these tests on two ranks.
#include "lazuli/tests/cuda/fake/fake.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

using fake::NcclFault;

/// Each test has a group of its own, which has to leave nothing behind on the fake.
struct TwoRanks {
  ~TwoRanks() {
    group = {};
    CHECK(cuda.live_handles == 0);
  }

  /// Of the loss w², from w = 3. Each step halves w.
  absl::StatusOr<Trainer> make_trainer(const char* device = "cuda") const {
    Graph graph;
    graph.set_loss(square(graph.parameter("w", {1}, Init::constant(3))));
    return Trainer::create(graph, must(open_device(device, {.group = group})), Sgd{.rate = 0.25}, {.group = group});
  }

  void check_new_trainer_works() const {
    Trainer trainer = must(make_trainer());
    must(trainer.step());
    check_values(must(trainer.parameters().get("w")), {1.5});
  }

  fake::Controls& cuda = fake::controls();
  Group group = must(Group::join());
};

TEST_CASE_FIXTURE(TwoRanks, "a rank has a context on its own device only") {
  check_new_trainer_works();
  CHECK(cuda.has_context == std::array{group.rank() == 0, group.rank() == 1});
}

TEST_CASE_FIXTURE(TwoRanks, "the first gradients are summed while the backward pass goes on") {
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 520});
  for (const char* name : {"first", "second", "third"}) x = tanh(affine(name, x, 520));
  graph.set_loss(softmax_cross_entropy(x, graph.input("label", {kBatch}, DType::kI32)));
  Trainer shared =
      must(Trainer::create(graph, must(open_device("cuda", {.group = group})), Sgd{.rate = 1}, {.group = group}));
  Trainer alone = must(Trainer::create(graph, on_cpu().device, Sgd{.rate = 1}));

  // Each rank has three samples, and then one rank has none.
  for (const int64_t samples : {3, 3, 1 - group.rank()}) {
    const int64_t all = samples == 3 ? 6 : 1;
    const Arrays data = {{"x", random_floats({all, 520}, all)}, {"label", random_indices({all}, 1, 1)}};
    const int64_t first = std::min<int64_t>(3 * group.rank(), all);
    for (int32_t& label : data.at("label").values<int32_t>()) label = 0;
    must(shared.bind(Arrays{{"x", must(data.at("x").rows(first, first + samples))},
                            {"label", must(data.at("label").rows(first, first + samples))}}));
    must(alone.bind(data));
    cuda.kernels_before_sums.clear();
    must(shared.step());
    must(alone.step());
    REQUIRE(cuda.kernels_before_sums.size() == 3);
    if (samples > 0) CHECK(cuda.kernels_before_sums.front() < cuda.kernels_before_sums.back());
  }
  check_arrays(must(shared.parameters().get_all()), must(alone.parameters().get_all()), 1e-5);

  const Arrays before = must(shared.parameters().get_all());
  must(shared.bind(Arrays{{"x", filled({1, 520}, 1)}, {"label", ints({1}, {group.rank() == 1 ? 999 : 0})}}));
  check_error(shared.step(), {"rank 1", "index 999"});
  CHECK(same_bits(must(shared.parameters().get_all()), before));
}

TEST_CASE_FIXTURE(TwoRanks, "a sum that fails on one rank is that rank's error on both, and changes nothing") {
  for (const auto& [fault, words] :
       {std::pair(NcclFault::kEnqueueing, "cuda error"), {NcclFault::kNetwork, "system error"}}) {
    for (const int culprit : {0, 1}) {
      Trainer trainer = must(make_trainer());
      must(trainer.step());
      if (group.rank() == culprit) cuda.nccl_fault = fault;
      check_error(trainer.step(), {"rank " + std::to_string(culprit) + ": ncclAllReduce failed", words});
      check_error(trainer.step(), {"shut down after an earlier failure"});
      check_values(must(trainer.parameters().get("w")), {1.5});
      must(group.agree(absl::OkStatus()));  // So a checkpoint can still be agreed on.
    }
  }
  check_new_trainer_works();
}

TEST_CASE_FIXTURE(TwoRanks, "a start that fails on one rank or on both is an error on both") {
  if (group.rank() == 1) cuda.nccl_fault = NcclFault::kInitialization;
  check_error(make_trainer(), {"rank 1: ncclCommInitRankConfig failed", "system error"});
  check_error(make_trainer("cuda:0"), {"ncclCommInitRankConfig failed", "invalid usage"});
  check_new_trainer_works();
}

TEST_CASE_FIXTURE(TwoRanks, "a rank may destroy its trainer on the way to reporting an error") {
  const auto train = [&] {
    Trainer trainer = must(make_trainer());
    return group.rank() == 1 ? absl::NotFoundError("no data") : trainer.step();
  };
  check_error(group.agree(train()), {"rank 1: no data"});
}

TEST_CASE_FIXTURE(TwoRanks, "a rank may leave the group while the other trains") {
  Trainer trainer = must(make_trainer());
  if (group.rank() == 0) check_error(trainer.step(), {"rank 1 has left"});
}

}  // namespace
}  // namespace lazuli::testing
