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

}  // namespace lazuli
