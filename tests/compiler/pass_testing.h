// What the tests of the graph passes share.
#pragma once

#include "lazuli/compiler/pipeline.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

using GraphPassFunction = absl::StatusOr<Computation> (*)(const Computation& source, const CompileMode& mode);

/// The listing of the graph's outputs after `passes` alone. It leaves out types, quotes and the lines of inputs and
/// parameters, and starts with a line break so that a raw string can have its text on lines of its own.
std::string after(const std::vector<GraphPassFunction>& passes, const Graph& graph, const CompileMode& mode = {});

/// Whether the listing changes when `pass` runs after the `earlier` ones.
bool changes(GraphPassFunction pass, const Graph& graph, std::vector<GraphPassFunction> earlier = {},
             const CompileMode& mode = {});

/// Checks the outputs, and any loss's gradients, against those of the reference without optimisation.
void check_as_unoptimized(const Graph& graph, const Arrays& data);

}  // namespace lazuli::testing
