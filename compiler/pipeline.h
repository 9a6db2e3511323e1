// From a graph to DeviceOperations. device/passes/pipeline.h goes on from there to kernels.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>
#include <vector>

#include "lazuli/compiler/lowering.h"

namespace lazuli {

/// All that a program for `outputs` computes: those nodes, and then each update's state and value.
std::vector<int> roots_of(const GraphData& graph, const std::vector<int>& outputs);

/// Runs the graph passes, which leave `source` as it is, and lowers what they give. `source` has the roots of
/// roots_of(), and no free dimension but a batch in front.
absl::StatusOr<Lowered> compile_graph(const Computation& source, size_t output_count, const CompileMode& mode);

/// The names of the graph passes, in their order.
std::vector<std::string_view> graph_pass_names();

/// Runs the graph passes up to and including `last`, which is one of graph_pass_names().
absl::StatusOr<Computation> run_graph_passes_through(std::string_view last, Computation computation,
                                                     const CompileMode& mode);

}  // namespace lazuli
