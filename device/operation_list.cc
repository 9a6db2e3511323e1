#include "lazuli/device/operation_list.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli {

int OperationList::add_tensor(TensorInfo tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

void OperationList::drop_unread_steps() {
  std::vector<bool> live;
  live.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) live.push_back(tensor.role != TensorRole::kTemporary);

  const auto is_dead = [&](const Step& step) {
    return std::ranges::none_of(step.outputs, [&](int output) -> bool { return live[output]; });
  };
  for (const Step& step : std::views::reverse(steps)) {
    if (is_dead(step)) continue;
    for (const int input : step.inputs) live[input] = true;
  }
  std::erase_if(steps, is_dead);
}

StepOperands OperationList::operands(const Step& step) const {
  StepOperands all;
  for (const int input : step.inputs) all.inputs.push_back({.tensor = input, .type = tensors[input].type});
  for (const int output : step.outputs) {
    all.outputs.push_back({.tensor = output, .type = tensors[output].type, .accumulate = step.accumulate});
  }
  return all;
}

std::string OperationList::to_string() const {
  const auto append_input = [&](std::string* text, int tensor) { *text += label_of(tensors, tensor); };
  const auto append_output = [&](std::string* text, int tensor) {
    *text += label_of(tensors, tensor) + ": " + tensors[tensor].type.to_string();
  };

  std::string text;
  for (const Step& step : steps) {
    text += formatted("%s %s %s%s%s\n", absl::StrJoin(step.outputs, ", ", append_output), step.accumulate ? "+=" : "=",
                      step.operation->to_string(), step.inputs.empty() ? "" : " ",
                      absl::StrJoin(step.inputs, ", ", append_input));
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
