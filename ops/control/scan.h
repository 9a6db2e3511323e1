// Loops. The body is a function that is called once, and builds one step with the ordinary operations. It may use any
// tensor of the graph. What does not depend on the step is computed once, before the loop.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

using Tensors = std::vector<TensorRef>;

/// What the body of a scan is given.
struct ScanStep {
  Tensors state;
  /// The step's element of each sequence.
  Tensors elements;
  /// Its position in the sequences, as an i32 scalar.
  TensorRef index;
};

/// What the body gives.
struct StepResults {
  /// The state for the next step, in the same types and shapes.
  Tensors state;
  Tensors outputs;
  /// Optionally a scalar. The loop ends after a step in which it is 0.
  TensorRef proceeds;
};

struct ScanOptions {
  /// The axis of the sequences along which the steps lie, and the one along which the outputs are stacked.
  int64_t axis = 0;
  /// From the last step to the first. The outputs keep the order of the sequences.
  bool reverse = false;
  /// The number of steps, for a loop without sequences. It may be free, and is at most 2^20.
  std::optional<Dim> length;
  /// Optionally an integer scalar. Only the steps below it are taken.
  TensorRef count;
};

struct ScanResults {
  /// After the last step.
  Tensors state;
  /// Those of all steps, with zeros for a step that was not taken.
  Tensors outputs;
  /// How many were taken, as an i32 scalar.
  TensorRef steps;
};

/// Takes a state through the elements of some sequences, like JAX's scan. The body is planned once, whatever the
/// length.
ScanResults scan(const Tensors& initial, const Tensors& sequences,
                 const std::function<StepResults(const ScanStep&)>& body, const ScanOptions& options = {},
                 Caller caller = Caller::current());

/// Applies `body` to the state for as long as `condition` of it, a scalar, is not 0. It fails the run if that takes
/// more than `max_steps`. A gradient keeps memory for that many steps.
Tensors while_loop(const Tensors& initial, const std::function<TensorRef(const Tensors& state)>& condition,
                   const std::function<Tensors(const Tensors& state)>& body, int64_t max_steps = int64_t{1} << 20,
                   Caller caller = Caller::current());

}  // namespace lazuli
