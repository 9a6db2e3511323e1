// An exporter renames a weight when it rearranges it, most often by transposing. The importer gives it its module's
// name again, but not the module's layout. So two tensors of one name need not be alike, and if they are square no
// shape would show it.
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

/// A weight whose alias is another's name has only been split from that one, and lies as it did in its module.
bool is_renamed(const std::string& name, const Aliases& aliases, const auto& all_names) {
  return aliases.contains(name) && !all_names.contains(aliases.at(name));
}

/// So does a tied table, whose alias is its name in a second module.
bool is_rearranged(const std::string& name, const Aliases& aliases, const auto& all_names) {
  return is_renamed(name, aliases, all_names) && !aliases.at(name).ends_with(".weight");
}

/// Whether the shapes in a file without a graph show that it has the rearranged weights as `store` does.
bool shows_same_layout(const ParameterStore& store, const std::set<std::string>& held,
                       absl::FunctionRef<std::optional<Shape>(const std::string&)> shape_of) {
  bool has_square = false;
  bool has_oblong = false;
  for (const auto& [name, buffer] : store.buffers()) {
    if (!held.contains(name) || !is_rearranged(name, store.aliases(), store.buffers())) continue;
    const Shape& shape = buffer.type().shape;
    if (shape_of(name) != shape) return false;
    if (shape.rank() == 2) (shape[0] == shape[1] ? has_square : has_oblong) = true;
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

  std::map<std::string, std::string> sources;
  for (const auto& [name, buffer] : store.buffers()) {
    const bool is_ours_renamed = is_renamed(name, ours, store.buffers());
    const bool lies_alike = is_rearranged(name, ours, store.buffers()) == is_rearranged(name, theirs, held);
    if (held.contains(name)) {
      if (lies_alike || shares_layout) sources[name] = name;
    } else if (ours.contains(name) && held.contains(ours.at(name)) && (is_ours_renamed || has_model_names)) {
      sources[name] = ours.at(name);
    } else if (held_by_alias.contains(name)) {
      sources[name] = held_by_alias[name];
    }
  }
  return sources;
}

}  // namespace lazuli
