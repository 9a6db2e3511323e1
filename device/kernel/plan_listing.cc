// A plan as text.
#include <absl/strings/str_join.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/plan.h"

namespace lazuli {
namespace {

std::string domain_text(const Kernel& kernel) {
  std::vector<std::string> extents;
  for (const int64_t extent : kernel.extents) extents.push_back(std::to_string(extent));
  if (kernel.batched) extents[0] = kernel.extents[0] == 1 ? "batch" : "batch*" + extents[0];
  return '[' + absl::StrJoin(extents, ", ") + ']';
}

std::string view_text(const View& view, const Plan& plan) {
  const std::string tensor = view.tensor == kPositions ? "position" : label_of(plan.tensors, view.tensor);
  return view.offset == 0 ? tensor : formatted("%s@%d", tensor, view.offset);
}

std::string call_text(const char* function, const std::vector<std::string>& arguments) {
  return formatted("%s(%s)", function, absl::StrJoin(arguments, ", "));
}

/// Appends a line for each instruction with operands, and returns how the lines refer to each value.
std::vector<std::string> append_formula_lines(std::string& text, const Kernel& kernel, const Plan& plan) {
  std::vector<std::string> values;
  int lines = 0;
  for (const Instruction& instruction : kernel.formula) {
    std::vector<std::string> arguments;
    for (const int operand : instruction.operands()) arguments.push_back(values[operand]);
    if (instruction.opcode == Opcode::kProduct) {
      arguments = {view_text(kernel.inputs[0], plan), view_text(kernel.inputs[1], plan)};
    }
    if (instruction.opcode == Opcode::kLoad) {
      values.push_back(view_text(kernel.inputs[instruction.input], plan));
    } else if (instruction.opcode == Opcode::kConstant) {
      values.push_back(exact_text(instruction.constant, instruction.dtype));
    } else if (arguments.empty()) {
      values.emplace_back(name_of(instruction.opcode));
    } else {
      values.push_back(formatted("v%d", lines++));
      text += formatted("    %s = %s\n", values.back(), call_text(name_of(instruction.opcode), arguments));
    }
  }
  return values;
}

void append_kernel(std::string& text, const Kernel& kernel, const Plan& plan, const OperationList& operations) {
  const std::string sources = sources_of(kernel, operations);
  text += formatted("  %s%s%s\n", title_of(kernel), sources.empty() ? "" : " for ", sources);

  const std::vector<std::string> values = append_formula_lines(text, kernel, plan);
  std::vector<std::string> inputs;
  inputs.reserve(kernel.inputs.size());
  for (const View& input : kernel.inputs) inputs.push_back(view_text(input, plan));
  if (kernel.is_check()) text += formatted("    %s\n", call_text(name_of(kernel.kind), inputs));
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    std::string value = kernel.has_formula() ? values[kernel.results[i]] : call_text(name_of(kernel.kind), inputs);
    if (kernel.kind == KernelKind::kReduce) value = call_text(kernel.combine == Opcode::kAdd ? "sum" : "max", {value});
    text += formatted("    %s %s %s\n", view_text(kernel.outputs[i], plan), kernel.outputs[i].accumulate ? "+=" : "=",
                      value);
  }
}

}  // namespace

std::string title_of(const Kernel& kernel) { return formatted("%s %s", name_of(kernel.kind), domain_text(kernel)); }

std::string sources_of(const Kernel& kernel, const OperationList& operations) {
  std::vector<std::string> sources;
  for (const int step : kernel.steps) {
    const std::string& name = operations.steps[step].operation->name();
    if (std::ranges::find(sources, name) == sources.end()) sources.push_back(name);
  }
  return absl::StrJoin(sources, ", ");
}

std::string describe(const Plan& plan, const OperationList& operations) {
  std::string text;
  int number = 0;
  for (const Phase& phase : plan.phases) {
    text += formatted("phase %d%s%s\n", ++number, phase.tiled ? ", in tiles of samples" : "",
                      phase.commits ? ", the commit" : "");
    for (const Kernel& kernel : phase.kernels) append_kernel(text, kernel, plan, operations);
  }
  return text;
}

}  // namespace lazuli
