// Optimisers. Each is a rule that builds graph nodes, so it is written once and runs, fused, on every back end.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The values from which a rule builds one parameter's next value. Its tensors have that parameter's dtype, or f32 for
/// a narrow one. Only the library derives from this class.
class Update {
 public:
  virtual ~Update() = default;

  /// The parameter before this step.
  virtual TensorRef weight() const = 0;
  /// The gradient for the whole batch, after any clipping.
  virtual TensorRef gradient() const = 0;
  /// A scalar: this step's rate, times the parameter's factor.
  virtual TensorRef rate() const = 0;
  /// The optimiser's weight decay, unless ParameterSettings has overridden it. Applying it is up to the rule.
  virtual double weight_decay() const = 0;

  /// Whether the step applies only to the parameter's rows that are in the batch. See Optimizer::is_lazy.
  virtual bool is_by_rows() const = 0;

  /// Reads a state tensor: the value that keep() was given under this name in the step before. In the first step it is
  /// `start`, or else zeros of the weight's shape. A checkpoint holds it as lazuli.NAME.PARAMETER.
  virtual TensorRef state(const std::string& name) = 0;
  virtual TensorRef state(const std::string& name, const TensorRef& start) = 0;
  /// Makes `value` the state for the next step, and returns it.
  virtual TensorRef keep(const std::string& name, const TensorRef& value) = 0;

  /// A scalar that the host computes, in double, from the step's number, which counts from 1. All parameters share the
  /// scalar of one name, and a rule can have 16 names. The Trainer keeps the function `value`.
  virtual TensorRef by_step(const std::string& name, std::function<double(int64_t step)> value) = 0;
};

/// What a step checks before it commits, so that no weight or state becomes infinite or NaN. If a parameter's rate or
/// decay is above 10, or their product is above 1, its new values are checked whatever this says.
enum class StepCheck : uint8_t {
  /// The gradient and every new value. It suits any rule, but the new values are then stored and copied.
  kNewValues,
  /// The gradient alone, for a rule that adds up multiples of it. It has to stay 2^18 times below the largest float.
  kGradient,
  /// The same, for a rule that also squares the gradient. That square has to be finite.
  kSquaredGradient,
};

/// Any optimiser. The structs below convert to this, and docs/training.md shows how to write another.
struct Optimizer {
  std::string name;
  double rate = 1e-3;
  double weight_decay = 0;
  /// Gives the parameter's next value. It is called for each trained parameter when a Trainer is created.
  std::function<absl::StatusOr<TensorRef>(Update&)> rule;
  /// Each update is followed by clamping the weights to ± this.
  double clamp = std::numeric_limits<double>::infinity();
  /// Other numbers that the rule depends on. Checkpoints record them, so that resuming notices a change.
  std::map<std::string, double> constants;
  StepCheck check = StepCheck::kNewValues;
  /// If so, a table changes only in the rows that the batch names, and so does each state tensor of its shape. A table
  /// is a parameter that the loss reads only through `embedding` or `sparse_matmul`, perhaps after elementwise
  /// operations.
  bool is_lazy = false;
  /// The clamp that this kind of optimiser has unless the user asks for one. While `clamp` is this, it only keeps
  /// weights from leaving its range, and spares those that are outside, as some of a loaded network's may be.
  std::optional<double> default_clamp;
};

// NOLINTBEGIN(google-explicit-constructor)

/// As PyTorch's: velocity = momentum * velocity + gradient + weight_decay * weight; weight -= rate * velocity.
struct Sgd {
  double rate = 0.01;
  double momentum = 0.9;
  double weight_decay = 0;

  operator Optimizer() const;
};

/// As PyTorch's, which adds weight_decay * weight to the gradient.
struct Adam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  operator Optimizer() const;
};

/// As PyTorch's: Adam, after the weight has shrunk by a share of rate * weight_decay.
struct AdamW {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;

  operator Optimizer() const;
};

/// For tables, as PyTorch's SparseAdam: the rows that are not in the batch keep their weights and moments, and
/// epsilon is added before the second moment's bias is corrected. All other parameters get Adam.
struct SparseAdam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  operator Optimizer() const;
};

/// As PyTorch's rectified Adam. It scales down the adaptive step while the second moment is an average of few steps.
struct RAdam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  operator Optimizer() const;
};

/// RAdam with AdamW's kind of decay, and lookahead: every `period` steps, slow weights move by `share` of the way to
/// the weights, and replace them. They start as a copy.
struct Ranger {
  double rate = 1e-3;
  double beta1 = 0.99;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  int64_t period = 6;
  double share = 0.5;

  operator Optimizer() const;
};

/// The AdamW of the chess trainer bullet: it has no bias correction, and clamps the weights.
struct BulletAdamW {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  double clamp = 1.98;

  operator Optimizer() const;
};

// NOLINTEND(google-explicit-constructor)

}  // namespace lazuli
