// A graph, for people to read.
#pragma once

#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// A line for each tensor, with its type and how it is computed, then the number of parameters.
std::string list_graph(const Graph& graph);

/// The graph in Graphviz's DOT language.
std::string to_graphviz(const Graph& graph);

}  // namespace lazuli
