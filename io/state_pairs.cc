#include "lazuli/io/state_pairs.h"

#include <algorithm>
#include <optional>
#include <string>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

/// The text that the `*` of `pattern` stands for in `name`, if that matches.
std::optional<std::string_view> text_of_star(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern ? std::optional<std::string_view>("") : std::nullopt;
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return name.substr(star, name.size() + 1 - pattern.size());
}

}  // namespace

absl::StatusOr<Graph> with_state(const Graph& graph, std::string_view input, std::string_view output) {
  LZ_RETURN_IF_ERROR(graph.status());
  Graph result = graph.clone();
  GraphData& data = GraphData::of(result);

  std::vector<std::string> others;
  for (const TensorRef& state : result.inputs()) {
    const std::string name = state.name();
    const std::optional<std::string_view> text = text_of_star(input, name);
    if (!text) {
      others.push_back(name);
      continue;
    }

    std::string partner(output);
    if (const size_t star = partner.find('*'); star != std::string::npos) partner.replace(star, 1, *text);
    const TensorRef next = result.find(partner);
    if (!next.valid())
      return error(absl::StatusCode::kNotFound, "the input %s has no output %s", quote(name), quote(partner));
    result.set_state(state, next);
    LZ_RETURN_IF_ERROR(data.failure);
    if (data.outputs.size() > 1) std::erase(data.outputs, GraphData::node_of(next));
  }

  if (others.size() < graph.inputs().size()) return result;
  return error(absl::StatusCode::kNotFound, "no input is called %s; there are %s", quote(input), quoted_list(others));
}

}  // namespace lazuli
