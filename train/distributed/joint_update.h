#pragma once

#include <memory>
#include <vector>

#include "lazuli/compiler/compiled_program.h"
#include "lazuli/device/runtime/runner.h"
#include "lazuli/train/distributed/buckets.h"

namespace lazuli {

/// The part of a data-parallel step that follows its AllReduces, and is the same on every rank:
///
///   each rank:  forward -> backward -> gradients into buckets      (the program)
///   together:   sum the buckets -> optimiser -> commit             (this)
///
/// The sums of the early buckets overlap the rest of the backward pass.
///
/// The program from which it has been cut commits nothing itself.
class JointUpdate final : public ProgramTail {
 public:
  /// What the steps of all sizes have in common. The first creates the buckets.
  struct Shared {
    std::shared_ptr<Buckets> buckets;
    /// The AllReduces in their order in the buckets.
    std::vector<size_t> order;
    std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>();
  };

  /// Takes that part out of `operations`, and has the AllReduces write to external tensors.
  static absl::StatusOr<std::unique_ptr<JointUpdate>> split_from(OperationList& operations,
                                                                 const Parameters& parameters, const Group& group,
                                                                 bool optimize, Shared& shared);

  void attach(Runner& head) override;
  const Runner& runner() const override { return *runner_; }
  Buckets& buckets() { return *buckets_; }

  /// Collective. `launched` says whether this rank has enqueued its backward pass. If so, `finish` waits for that, and
  /// gives this rank's term of the loss. This sums the loss and the buckets, runs the update, and commits it on all
  /// ranks or on none. It returns the whole loss.
  absl::StatusOr<double> run(const absl::Status& launched, absl::FunctionRef<absl::StatusOr<double>()> finish,
                             bool has_samples);

 private:
  JointUpdate(Parameters parameters, Group group, std::shared_ptr<Buckets> buckets)
      : parameters_(std::move(parameters)), group_(std::move(group)), buckets_(std::move(buckets)) {}

  absl::Status sum_early_buckets(absl::Status own, bool has_samples);
  absl::Status compute();

  Parameters parameters_;
  Group group_;
  std::shared_ptr<Buckets> buckets_;
  /// The tensors that lie in the buckets. Both runners number their tensors alike.
  std::vector<int> summed_;
  Runner* head_ = nullptr;
  std::unique_ptr<Runner> runner_;
};

}  // namespace lazuli
