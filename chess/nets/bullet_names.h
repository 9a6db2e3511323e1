#pragma once

#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli::chess {

/// The graph's name for bullet's tensor `name`. That is the same name, unless the graph has only the one that Affine
/// gives: l0.weight for l0w, and l0.bias for l0b.
inline std::string name_in(const Graph& graph, const std::string& name) {
  if (graph.find(name).valid() || !(name.ends_with('w') || name.ends_with('b'))) return name;
  const std::string other = name.substr(0, name.size() - 1) + (name.ends_with('w') ? ".weight" : ".bias");
  return graph.find(other).valid() ? other : name;
}

}  // namespace lazuli::chess
