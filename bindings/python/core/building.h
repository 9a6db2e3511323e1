// In C++ a graph keeps its first error for later. In Python an error is raised at once, and the graph stays usable.
#pragma once

#include "lazuli/bindings/python/core/conversions.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli::python {

/// Raises the graph's error, if it has one, and forgets it, with the nodes from `first_new_node` on.
void raise_failure(GraphData& graph, int first_new_node);

/// Calls `build`, which adds to `graph` and shows Python none of the new nodes before it returns.
auto building(const Graph& graph, const auto& build) {
  GraphData& data = GraphData::of(graph);
  const int first_new_node = data.size();
  if constexpr (std::is_void_v<decltype(build())>) {
    build();
    raise_failure(data, first_new_node);
  } else {
    auto result = build();
    raise_failure(data, first_new_node);
    return result;
  }
}

/// Adds an operation of the registry. Its graph is that of its inputs, unless one is given.
TensorRef add_by_name(std::string_view operation, const std::vector<Arg>& inputs, const Attributes& attributes = {},
                      const std::optional<Graph>& graph = std::nullopt);

void bind_graph(nb::module_& module);
void bind_registry(nb::module_& module);
void bind_layers(nb::module_& module);

}  // namespace lazuli::python
