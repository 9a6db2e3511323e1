// The composites that take labels. Training looks for them, to weigh the parts of a batch by the labels that they have.
#pragma once

#include "lazuli/graph/composite.h"

namespace lazuli {

/// Inputs: scores, labels.
class Accuracy final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;
};

/// Inputs: x, labels.
class MeanOverLabels final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;
};

/// Inputs: log-probabilities, labels.
class NllLoss final : public Composite {
 public:
  explicit NllLoss(int64_t axis) : axis_(axis) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override;

 private:
  int64_t axis_;
};

}  // namespace lazuli
