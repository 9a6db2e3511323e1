// Operations that are defined in terms of others, such as layers.
#pragma once

#include <string>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// A composite's node, as Composite::decompose is given it.
struct Decomposition {
  std::vector<TensorRef> inputs;
  /// What the result has to be.
  TensorType type;
  /// The user's name for the node, for error messages. It may be empty.
  std::string name;
  /// Dropout and batch normalisation mean one thing in training and another in inference.
  bool training = false;

  const TensorRef& operator[](size_t input) const { return inputs[input]; }
};

/// A composite is one node in graphs and files. The compiler replaces it with other operations before it
/// differentiates, so a composite needs neither kernels nor a gradient rule.
class Composite {
 public:
  virtual ~Composite() = default;

  /// The shape rule: the type of the result, or why `inputs` will not do.
  virtual absl::StatusOr<TensorType> result_type(Operands inputs) const = 0;
  /// Builds the result out of other operations, which may be composites too.
  virtual TensorRef decompose(const Decomposition& node) const = 0;
};

}  // namespace lazuli
