#include "lazuli/device/operation_list.h"

#include <absl/strings/str_join.h>

#include <ranges>
#include <utility>

#include "lazuli/device/format.h"
#include "lazuli/device/text.h"

namespace lazuli {

int OperationList::add_tensor(TensorInfo tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

void OperationList::drop_unread_steps() {
  std::vector<bool> live;
  live.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) live.push_back(tensor.role != TensorRole::kTemporary);
  for (const Step& step : std::views::reverse(steps)) {
    for (const int input : step.inputs) live[input] = live[input] || live[step.output];
  }
  std::erase_if(steps, [&](const Step& step) { return !live[step.output]; });
}

absl::InlinedVector<Operand, 5> OperationList::operands(const Step& step) const {
  absl::InlinedVector<Operand, 5> all;
  for (const int input : step.inputs) all.push_back({.tensor = input, .type = tensors[input].type});
  all.push_back({.tensor = step.output, .type = tensors[step.output].type, .accumulate = step.accumulate});
  return all;
}

std::string OperationList::to_string() const {
  const auto append_label = [&](std::string* text, int tensor) { *text += label_of(tensors, tensor); };
  std::string text;
  for (const Step& step : steps) {
    text += formatted("%s: %s %s %s%s%s\n", label_of(tensors, step.output), tensors[step.output].type.to_string(),
                      step.accumulate ? "+=" : "=", step.operation->to_string(), step.inputs.empty() ? "" : " ",
                      absl::StrJoin(step.inputs, ", ", append_label));
  }
  for (const Update& update : updates) {
    text += formatted("commit %s = %s\n", label_of(tensors, update.state), label_of(tensors, update.value));
  }
  return text;
}

std::string label_of(const std::vector<TensorInfo>& tensors, int tensor) {
  return tensors[tensor].name.empty() ? '%' + std::to_string(tensor) : quote(tensors[tensor].name);
}

}  // namespace lazuli
