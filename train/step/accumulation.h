// Gradient accumulation: values that the parts of a batch pass on to each other within a step.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// Which parts of a batch a step's graph is run on.
enum class PartRole : uint8_t {
  kOnly,
  /// Every part but the last. This graph keeps the accumulated values as its state.
  kEarlier,
  /// The last part. This graph reads that state through inputs of the same names.
  kLast,
};

/// Adds a leaf whose name is kReservedPrefix and then `name`.
TensorRef add_reserved_leaf(const Graph& graph, NodeKind kind, const std::string& name, const TensorType& type);

/// Returns the value for all parts so far, which is combine(the value for the parts before, own). The value before the
/// first part is zeros. Both graphs of a step have to make the same calls.
TensorRef accumulate(PartRole role, const std::string& name, const TensorRef& own,
                     absl::FunctionRef<TensorRef(const TensorRef& before, const TensorRef& own)> combine);

}  // namespace lazuli
