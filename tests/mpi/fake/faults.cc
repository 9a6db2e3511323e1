// Faults of NCCL, on the fake. mpirun starts these tests on two ranks.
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
