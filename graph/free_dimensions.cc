#include "lazuli/graph/free_dimensions.h"

#include <algorithm>

#include "lazuli/base/text.h"

namespace lazuli {
namespace {

bool has_batch_behind_front(const Sizes& sizes) {
  const bool starts_with_batch = !sizes.empty() && sizes[0] == kBatch;
  return std::any_of(sizes.begin() + (starts_with_batch ? 1 : 0), sizes.end(),
                     [](Dim size) { return !size.is_fixed() && size.depends_on(kBatch); });
}

}  // namespace

void add_dims_to(Dims& found, const Attributes& attributes) {
  for (const auto& [name, value] : attributes) {
    if (const auto* const size = std::get_if<Dim>(&value)) size->add_names_to(found);
    if (const auto* const sizes = std::get_if<Sizes>(&value)) {
      for (const Dim size : *sizes) size.add_names_to(found);
    }
  }
}

void add_dims_to(Dims& found, const Node& node) {
  for (const Dim size : node.type.shape.sizes()) size.add_names_to(found);
  if (node.operation != nullptr) add_dims_to(found, node.operation->attributes);
}

absl::Status check_dims_exist(const GraphData& graph, const Attributes& attributes) {
  Dims names;
  add_dims_to(names, attributes);
  for (const Dim name : names) {
    if (std::ranges::count(graph.dims, name) == 0) return invalid("no input has a dimension %s", quote(name.name()));
  }
  return absl::OkStatus();
}

bool needs_batch_size(const Node& node) {
  if (has_batch_behind_front(node.type.shape.sizes())) return true;
  if (node.operation == nullptr) return false;

  const auto has_batch_size = [](const Attributes::value_type& attribute) {
    const auto* const size = std::get_if<Dim>(&attribute.second);
    const auto* const sizes = std::get_if<Sizes>(&attribute.second);
    // Only a shape can begin with the batch and leave its size open.
    const bool begins_with_it = sizes != nullptr && Shape(*sizes).batched() && attribute.first != "shape";
    return (size != nullptr && size->depends_on(kBatch)) || begins_with_it ||
           (sizes != nullptr && has_batch_behind_front(*sizes));
  };
  return node.operation->crosses_samples || std::ranges::any_of(node.operation->attributes, has_batch_size);
}

absl::InlinedVector<int, 4> measurements_in(const GraphData& graph, const Node& node) {
  Dims names;
  if (node.operation != nullptr) add_dims_to(names, node.operation->attributes);
  absl::InlinedVector<int, 4> found;
  for (const Dim name : names) {
    if (const int measurement = graph.measurement_of(name); measurement != kNoNode) found.push_back(measurement);
  }
  return found;
}

}  // namespace lazuli
