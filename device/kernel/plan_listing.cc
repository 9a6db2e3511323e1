// A plan as text.
#include <absl/strings/str_join.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/convolution.h"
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

/// "stride=[2, 2], padding=[1, 1]". What has its usual value is left out.
std::vector<std::string> convolution_settings(const lz_convolution& geometry) {
  std::vector<std::string> settings;
  const auto add_unless_usual = [&](const char* name, int64_t lz_spatial_axis::* field, int64_t usual) {
    const Sizes values = along_spatial_axes(geometry, field);
    if (values != Sizes(values.size(), usual)) settings.push_back(formatted("%s=%s", name, Shape(values).to_string()));
  };
  add_unless_usual("stride", &lz_spatial_axis::stride, 1);
  add_unless_usual("padding", &lz_spatial_axis::padding, 0);
  add_unless_usual("dilation", &lz_spatial_axis::dilation, 1);
  if (geometry.groups > 1) settings.push_back(formatted("groups=%d", geometry.groups));
  return settings;
}

/// What a kernel computes apart from its formula: "matmul(%1, %2)", or "gather(%3, %4)".
std::string operation_text(const Kernel& kernel, const Plan& plan) {
  const size_t operands = kernel.is_contraction() ? 2 : kernel.inputs.size();
  std::vector<std::string> arguments;
  for (const View& input : std::span(kernel.inputs).first(operands)) arguments.push_back(view_text(input, plan));

  if (kernel.convolution) {
    const std::vector<std::string> settings = convolution_settings(*kernel.convolution);
    arguments.insert(arguments.end(), settings.begin(), settings.end());
  }
  if (kernel.attention) {
    arguments.push_back(formatted("scale=%g", kernel.attention->scale));
    if (kernel.attention->causal != 0) arguments.emplace_back("causal");
  }
  return call_text(name_of(kernel.kind), arguments);
}

/// Appends a line for each instruction that computes something, and returns how the lines refer to each value.
std::vector<std::string> append_formula_lines(std::string& text, const Kernel& kernel, const Plan& plan) {
  std::vector<std::string> values;
  int lines = 0;
  const auto append_line = [&](const std::string& expression) {
    values.push_back(formatted("v%d", lines++));
    text += formatted("    %s = %s\n", values.back(), expression);
  };

  for (const Instruction& instruction : kernel.formula) {
    std::vector<std::string> arguments;
    for (const int operand : instruction.operands()) arguments.push_back(values[operand]);

    if (instruction.opcode == Opcode::kLoad) {
      values.push_back(view_text(kernel.inputs[instruction.input], plan));
    } else if (instruction.opcode == Opcode::kConstant) {
      values.push_back(exact_text(instruction.exact_constant(), instruction.dtype));
    } else if (instruction.opcode == Opcode::kProduct) {
      append_line(operation_text(kernel, plan));
    } else if (arguments.empty()) {
      values.emplace_back(name_of(instruction.opcode));
    } else {
      if (instruction.opcode == Opcode::kCast) arguments.emplace_back(name_of(instruction.dtype));
      append_line(call_text(name_of(instruction.opcode), arguments));
    }
  }
  return values;
}

void append_formula_kernel(std::string& text, const Kernel& kernel, const Plan& plan) {
  const std::vector<std::string> values = append_formula_lines(text, kernel, plan);
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    const View& output = kernel.outputs[i];
    std::string value = values[kernel.results[i]];
    if (kernel.kind == KernelKind::kReduce) value = call_text(kernel.combine == Opcode::kAdd ? "sum" : "max", {value});
    text += formatted("    %s %s %s\n", view_text(output, plan), output.accumulate ? "+=" : "=", value);
  }
}

void append_kernel(std::string& text, const Kernel& kernel, const Plan& plan, const OperationList& operations) {
  const std::string sources = sources_of(kernel, operations);
  text += formatted("  %s%s%s\n", title_of(kernel), sources.empty() ? "" : " for ", sources);
  if (kernel.has_formula()) return append_formula_kernel(text, kernel, plan);

  std::vector<std::string> outputs;
  outputs.reserve(kernel.outputs.size());
  for (const View& output : kernel.outputs) outputs.push_back(view_text(output, plan));
  std::string assignment = absl::StrJoin(outputs, ", ");
  if (!outputs.empty()) assignment += kernel.outputs[0].accumulate ? " += " : " = ";
  text += formatted("    %s%s\n", assignment, operation_text(kernel, plan));
}

const char* region_text(Region region) {
  // clang-format off
  switch (region) {
    case Region::kNone:
    case Region::kOnDemand: return "no memory";
    case Region::kFixed: return "the arena";
    case Region::kPerSample: return "the arena, for each sample";
    case Region::kTile: return "the tile, for each sample";
    case Region::kTilePart: return "the part of a tile, for each sample";
  }
  // clang-format on
  return "unknown";
}

}  // namespace

std::string title_of(const Kernel& kernel) {
  const char* const rows = kernel.skips_absent_rows ? " in the rows that are present" : "";
  return formatted("%s %s%s", name_of(kernel.kind), domain_text(kernel), rows);
}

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
    text += formatted("phase %d", ++number);
    if (phase.wave != 0) text += formatted(", wave %d", phase.wave);
    if (phase.tiled)
      text += phase.slices > 1 ? formatted(", in tiles of %d slices a sample", phase.slices) : ", in tiles of samples";
    text += phase.commits ? ", the commit\n" : "\n";
    for (const Kernel& kernel : phase.kernels) append_kernel(text, kernel, plan, operations);
  }
  return text;
}

std::string describe_schedule(const Plan& plan) {
  std::string text;
  for (size_t phase = 0; phase < plan.phases.size(); ++phase) {
    if (plan.phases[phase].wave != 0) continue;
    for (const TileRun& run : plan.phases[phase].runs) {
      text += formatted("phase %d, kernels %d to %d: %s\n", phase + 1, run.begin + 1, run.end,
                        run.in_parts ? "a part of the tile at a time" : "the whole tile at once");
    }
  }
  for (int tensor = 0; tensor < std::ssize(plan.placements); ++tensor) {
    const auto [region, offset] = plan.placements[tensor];
    if (region == Region::kNone) continue;
    const std::string place =
        region == Region::kOnDemand ? "computed on demand" : formatted("at byte %d of %s", offset, region_text(region));
    text += formatted("%s: %s %s\n", label_of(plan.tensors, tensor), plan.tensors[tensor].type.to_string(), place);
  }
  return text;
}

}  // namespace lazuli
