// Values that the parts of a batch pass on to each other within a step.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// Which parts of a batch a step's graph is run on.
enum class PartRole : uint8_t {
  kOnly,
  /// Each but the last. This graph keeps what it carries as its state,
  kEarlier,
  /// which this one has as inputs of the same names.
  kLast,
};

/// A leaf whose name starts with kReservedPrefix.
TensorRef add_reserved_leaf(const Graph& graph, NodeKind kind, const std::string& name, const TensorType& type);

/// The value for all parts so far: combine(that of the parts before, `own`). Before the first part it is zeros. Both
/// graphs of a step make the same calls.
TensorRef carry(PartRole role, const std::string& name, const TensorRef& own,
                absl::FunctionRef<TensorRef(const TensorRef& before, const TensorRef& own)> combine);

}  // namespace lazuli
