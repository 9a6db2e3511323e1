#include "lazuli/compiler/rewrite/pattern.h"

#include <algorithm>
#include <iterator>

#include "lazuli/graph/basic_operations.h"

namespace lazuli::match {

TensorRef Match::operator[](const Variable& variable) const {
  for (const auto& [bound, tensor] : bindings_) {
    if (bound == &variable) return tensor;
  }
  return {};
}

double Match::number(const Variable& variable) const {
  return constant_value(GraphData::node_behind((*this)[variable])).value();
}

Pattern::Pattern(const Variable& variable) {
  matcher_ = [&variable](const TensorRef& tensor, const Match& so_far) -> Matches {
    if (const TensorRef bound = so_far[variable]; bound.valid()) {
      return GraphData::node_of(bound) == GraphData::node_of(tensor) ? Matches{so_far} : Matches();
    }
    Match extended = so_far;
    extended.bindings_.emplace_back(&variable, tensor);
    return {extended};
  };
}

Pattern::Pattern(Condition condition, std::vector<Pattern> inputs) {
  matcher_ = [condition = std::move(condition), inputs = std::move(inputs)](const TensorRef& tensor,
                                                                            const Match& so_far) {
    if (GraphData::node_behind(tensor).inputs.size() != inputs.size() || !condition(tensor)) return Matches();
    Matches matches = {so_far};
    for (int i = 0; i < std::ssize(inputs); ++i) matches = inputs[i].extend(matches, GraphData::input_of(tensor, i));
    return matches;
  };
}

Pattern Pattern::anything() {
  return Pattern([](const TensorRef& /*tensor*/, const Match& so_far) { return Matches{so_far}; });
}

Pattern Pattern::any_of(std::vector<Pattern> alternatives) {
  return Pattern([alternatives = std::move(alternatives)](const TensorRef& tensor, const Match& so_far) {
    Matches matches;
    for (const Pattern& alternative : alternatives) {
      std::ranges::move(alternative.matcher_(tensor, so_far), std::back_inserter(matches));
    }
    return matches;
  });
}

Pattern Pattern::where(Condition condition) const {
  return Pattern([matcher = matcher_, condition = std::move(condition)](const TensorRef& tensor, const Match& so_far) {
    Matches matches = matcher(tensor, so_far);
    if (!matches.empty() && !condition(tensor)) matches.clear();
    return matches;
  });
}

Pattern Pattern::as(const Variable& variable) const {
  return Pattern([matcher = matcher_, binding = Pattern(variable)](const TensorRef& tensor, const Match& so_far) {
    return binding.extend(matcher(tensor, so_far), tensor);
  });
}

std::optional<Match> Pattern::match(const TensorRef& tensor) const {
  Matches matches = matcher_(tensor, Match());
  if (matches.empty()) return std::nullopt;
  return std::move(matches[0]);
}

bool Pattern::occurs_in(const Graph& graph) const {
  GraphData& data = GraphData::of(graph);
  for (int node = 0; node < data.size(); ++node) {
    if (match(data.ref(node))) return true;
  }
  return false;
}

Pattern::Matches Pattern::extend(const Matches& earlier, const TensorRef& tensor) const {
  Matches matches;
  for (const Match& so_far : earlier) std::ranges::move(matcher_(tensor, so_far), std::back_inserter(matches));
  return matches;
}

}  // namespace lazuli::match
