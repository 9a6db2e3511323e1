#include "lazuli/compiler/passes/join_slice_gradients.h"

#include <algorithm>
#include <map>

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

/// It keeps the pass linear on a long chain of sums.
constexpr size_t kMaxJoinedSlices = 16;

int64_t setting_of(const SliceBackward& padding, std::string_view name) {
  return std::get<int64_t>(std::ranges::find(*padding.attributes(), name, &Attributes::value_type::first)->second);
}

TensorRef join_if_sum_of_slices(const TensorRef& sum) {
  if (!adds_gradients(GraphData::node_behind(sum))) return {};

  std::map<int64_t, TensorRef> parts_by_start;
  std::optional<int> axis;
  for (std::vector terms = {sum}; !terms.empty();) {
    if (terms.size() + parts_by_start.size() > kMaxJoinedSlices) return {};
    const TensorRef term = terms.back();
    terms.pop_back();
    if (adds_gradients(GraphData::node_behind(term))) {
      terms.insert(terms.end(), {GraphData::input_of(term, 0), GraphData::input_of(term, 1)});
      continue;
    }

    const auto* const padding = operation_as<SliceBackward>(term);
    if (padding == nullptr || term.type() != sum.type()) return {};
    const int own_axis = from_front(setting_of(*padding, "axis"), sum.shape());
    const bool is_new = parts_by_start.emplace(setting_of(*padding, "start"), GraphData::input_of(term, 0)).second;
    if (!is_new || axis.value_or(own_axis) != own_axis) return {};
    axis = own_axis;
  }

  std::vector<TensorRef> parts;
  int64_t end = 0;
  for (const auto& [start, part] : parts_by_start) {
    if (start != end) return {};
    end += parts.emplace_back(part).shape()[*axis];
  }
  return end == sum.shape()[*axis] ? concat(parts, *axis) : TensorRef();
}

}  // namespace

absl::StatusOr<Computation> join_slice_gradients(const Computation& source, const CompileMode& /*mode*/) {
  return source.contains<SliceBackward>() ? GraphRewriter(source).run(join_if_sum_of_slices) : source;
}

}  // namespace lazuli
