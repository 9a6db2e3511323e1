#include "lazuli/train/step/step_values.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

constexpr const char* kStepValuesName = "lazuli.step_values";

}  // namespace

absl::StatusOr<StepValues> StepValues::create(const Graph& graph) {
  const bool has_f64 = std::ranges::count(graph.parameters(), DType::kF64, &TensorRef::dtype) > 0;
  const DType dtype = has_f64 ? DType::kF64 : DType::kF32;
  LZ_ASSIGN_OR_RETURN(Array values, Array::zeros(dtype, {kFirstByStep + kMaxByStep}));
  return StepValues(std::move(values));
}

void StepValues::add_input_to(const Graph& graph) const {
  GraphData::of(graph).append({.kind = NodeKind::kInput, .type = values_.type(), .name = kStepValuesName});
}

TensorRef StepValues::node(const Graph& graph, int slot, DType dtype) {
  return cast(reshape(slice(graph.find(kStepValuesName), 0, slot, slot + 1), {}), dtype);
}

absl::StatusOr<int> StepValues::slot_of(const std::string& name, std::function<double(int64_t step)> value) {
  int index = 0;
  while (index < std::ssize(by_step_) && by_step_[index].first != name) ++index;
  if (index == kMaxByStep) return invalid("a rule can have at most %d scalars by_step", kMaxByStep);
  if (!value) return invalid("by_step needs a function");
  if (index == std::ssize(by_step_)) by_step_.emplace_back(name, std::move(value));
  return kFirstByStep + index;
}

absl::Status StepValues::bind_to(Program& program) const { return program.bind(kStepValuesName, values_); }

void StepValues::set_step(int64_t step) const {
  for (size_t i = 0; i < by_step_.size(); ++i) values_.set(kFirstByStep + i, by_step_[i].second(step));
}

}  // namespace lazuli
