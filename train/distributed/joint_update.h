#pragma once

#include <memory>
#include <vector>

#include "lazuli/compiler/program.h"
#include "lazuli/device/runtime/runner.h"
#include "lazuli/train/distributed/buckets.h"

namespace lazuli {

/// The part of a training step that follows its AllReduces, and is the same on every rank. A program that has one
/// commits nothing itself.
class JointUpdate {
 public:
  /// Takes that part out of `operations`, and has the AllReduces write to external tensors.
  static absl::StatusOr<std::unique_ptr<JointUpdate>> split_from(OperationList& operations,
                                                                 const Parameters& parameters, const Group& group,
                                                                 bool optimize);
  /// Of a program whose graph has a group of several ranks.
  static JointUpdate& of(Program& program);
  /// In place of its launch(), for an empty share. The update still needs the unbatched inputs.
  static absl::Status feed_only(Program& program);

  /// Gives `own`, which runs the rest and outlives this, the buckets to write to.
  void attach(Runner& own);
  const Runner& runner() const { return *runner_; }
  Buckets& buckets() { return buckets_; }

  /// Collective. `own_loss` is this rank's term of the loss, or its error. It sums the loss and the buckets, and
  /// commits on all ranks or on none.
  absl::StatusOr<double> run(const absl::StatusOr<double>& own_loss, bool has_samples);

 private:
  JointUpdate(Parameters parameters, Group group, Buckets buckets)
      : parameters_(std::move(parameters)), group_(std::move(group)), buckets_(std::move(buckets)) {}

  absl::Status compute();

  Parameters parameters_;
  Group group_;
  Buckets buckets_;
  /// Both runners number their tensors alike.
  std::vector<int> summed_;
  Runner* own_ = nullptr;
  std::unique_ptr<Runner> runner_;
};

}  // namespace lazuli
