// Operations by the names that graph files use.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>
#include <vector>

#include "lazuli/graph/operation.h"
#include "lazuli/ops/node_reader.h"

namespace lazuli {

/// Adds a node through the same function, and so the same checks, as a C++ caller. An attribute that the operation does
/// not have is an error.
absl::StatusOr<TensorRef> add_operation(const Graph& graph, std::string_view name, const std::vector<Arg>& inputs,
                                        const Attributes& attributes, const FixedDims& fixed = {});

std::vector<std::string_view> operation_names();

struct OperationParameter {
  std::string name;
  /// Nothing for an input, or for the graph.
  std::optional<AttributeForm> attribute;
  /// Whether it stands for all inputs.
  bool is_list = false;
  /// Nothing if it is required. Otherwise its default, or an empty text if leaving it out is not like any value.
  std::optional<std::string> otherwise;
};

/// For one of operation_names(), in the order of its C++ function. The Python package is generated from these.
std::vector<OperationParameter> parameters_of(std::string_view operation);

}  // namespace lazuli
