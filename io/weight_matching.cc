// When an exporter rearranges a weight, most often by transposing it, it also gives it a new name such as val_92. Our
// importer restores the name of the weight's module, and keeps the exporter's as an alias, but it does not restore the
// module's layout. So two tensors of one name need not have the same layout, and if they are square, their shapes would
// not show the difference.
#include "lazuli/io/weight_matching.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"

namespace lazuli {
namespace {

using Aliases = std::map<std::string, std::string>;

Aliases aliases_in(const Graph& graph) {
  Aliases aliases;
  for (const Node& node : GraphData::of(graph).nodes) {
    if (!node.imported.alias.empty()) aliases[node.name] = node.imported.alias;
  }
  return aliases;
}

/// Whether the importer has replaced the exporter's name. An alias that is still some other weight's name means only
/// that this weight was split from that one.
bool is_renamed(const std::string& name, const Aliases& aliases, const auto& all_names) {
  return aliases.contains(name) && !all_names.contains(aliases.at(name));
}

/// Whether the weight's layout may differ from its module's. That of a tied table does not: its alias is just its name
/// in a second module.
bool is_rearranged(const std::string& name, const Aliases& aliases, const auto& all_names) {
  return is_renamed(name, aliases, all_names) && !aliases.at(name).ends_with(".weight");
}

/// For a file without a graph: whether its shapes prove that it has the rearranged weights in the layout of `store`.
/// One matrix that is not square and has our shape is taken as proof for the square ones.
bool shows_same_layout(const ParameterStore& store, const std::set<std::string>& held,
                       absl::FunctionRef<std::optional<Shape>(const std::string&)> shape_of) {
  bool has_square = false;
  bool has_oblong = false;
  for (const auto& [name, buffer] : store.buffers()) {
    if (!held.contains(name) || !is_rearranged(name, store.aliases(), store.buffers())) continue;
    const Shape& shape = buffer.type().shape;
    if (shape_of(name) != shape) return false;
    if (shape.rank() != 2) continue;
    has_square |= shape[0] == shape[1];
    has_oblong |= shape[0] != shape[1];
  }
  return has_oblong || !has_square;
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> match_weights(
    const Parameters& parameters, const std::set<std::string>& held, const std::optional<Graph>& graph,
    absl::FunctionRef<std::optional<Shape>(const std::string&)> shape_of) {
  const ParameterStore& store = ParameterStore::of(parameters);
  for (const std::string& name : store.tied_copies()) {
    if (!graph || !graph->find(name).trainable()) continue;
    return invalid(
        "it has trained %s apart from the weight that it is tied to; go on with the file itself as the graph",
        quote(name));
  }

  const Aliases& ours = store.aliases();
  const Aliases theirs = graph ? aliases_in(*graph) : Aliases();
  const bool shares_layout = !graph && shows_same_layout(store, held, shape_of);
  // A weight that was split from another takes that one's values only from a file in which none is split.
  const bool has_model_names =
      std::ranges::none_of(ours, [&](const auto& entry) { return held.contains(entry.first); });

  Aliases held_by_alias;
  for (const auto& [name, alias] : theirs) {
    if (held.contains(name)) held_by_alias.try_emplace(alias, name);
  }

  // Try our name in the file, then our alias in the file, and then our name among the file's aliases.
  std::map<std::string, std::string> sources;
  for (const auto& [name, buffer] : store.buffers()) {
    const bool is_ours_renamed = is_renamed(name, ours, store.buffers());
    const bool has_same_layout = is_rearranged(name, ours, store.buffers()) == is_rearranged(name, theirs, held);
    if (held.contains(name)) {
      if (has_same_layout || shares_layout) sources[name] = name;
    } else if (ours.contains(name) && held.contains(ours.at(name)) && (is_ours_renamed || has_model_names)) {
      sources[name] = ours.at(name);
    } else if (held_by_alias.contains(name)) {
      sources[name] = held_by_alias[name];
    }
  }
  return sources;
}

}  // namespace lazuli
