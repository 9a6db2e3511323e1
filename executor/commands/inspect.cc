#include <nlohmann/json.hpp>

#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/compiler/pass_listing.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/executor/commands/memory_report.h"
#include "lazuli/io/graph_listing.h"
#include "lazuli/train/step/step_graphs.h"

namespace lazuli::executor {
namespace {

/// An integer, unless it is too large for one.
nlohmann::ordered_json bytes_as_json(double bytes) {
  return bytes < 0x1p63 ? nlohmann::ordered_json(static_cast<int64_t>(bytes)) : nlohmann::ordered_json(bytes);
}

void print_as_json(const MemoryReport& memory, const Description& run, const Device& device, bool trains,
                   int64_t batch) {
  nlohmann::ordered_json line = {{"mode", trains ? "train" : "infer"},
                                 {"device", device.name()},
                                 {"batch", batch},
                                 {"launches", run.launches},
                                 {"bytes_moved", bytes_as_json(run.bytes_moved)},
                                 {"peak_bytes", bytes_as_json(memory.peak_bytes())},
                                 {"device_bytes", bytes_as_json(memory.device_bytes)},
                                 {"setup_bytes", bytes_as_json(memory.setup_bytes)}};
  for (const MemoryPart& part : memory.parts) line["memory"][part.key] = bytes_as_json(part.bytes);
  absl::PrintF("%s\n", line.dump());
}

absl::Status print_program(const Program& program, bool trains, const InspectFlags& flags, Footprints seen) {
  const Dims& dims = CompiledProgram::of(program).dims();
  if (const auto* const free = std::ranges::find_if(dims, [](Dim name) { return name != kBatch; });
      free != dims.end()) {
    absl::Status advice =
        invalid("memory and kernels depend on %s; --dim NAME=N gives a dimension its size", quote(free->name()));
    if (flags.json || flags.source || flags.operations || flags.kernels) return advice;
    absl::PrintF("\nThe %s\n", advice.message());
    return absl::OkStatus();
  }
  if (!dims.empty()) LZ_RETURN_IF_ERROR(CompiledProgram::of(program).select({&flags.batch, 1}));

  seen.after_compiling = platform::ProcessMemory::now();
  const MemoryReport memory = report_memory(program, trains, flags.batch, seen);
  const Device& device = program.parameters().device();
  const Description run = CompiledProgram::of(program).describe_run(flags.batch);
  if (flags.source) {
    if (run.source.empty()) return invalid("%s generates no code for this graph", device.name());
    absl::PrintF("%s", run.source);
    return absl::OkStatus();
  }
  if (flags.json) {
    print_as_json(memory, run, device, trains, flags.batch);
    return absl::OkStatus();
  }

  const char* const purpose = trains ? "training with AdamW" : "inference";
  absl::PrintF("\nMemory for %s at batch %d on %s (%s)\n%s", purpose, flags.batch, device.name(), device.description(),
               memory.to_string());
  absl::PrintF("\nA step takes %d launches, and moves %s\n", run.launches, bytes_text(run.bytes_moved));
  if (flags.operations) absl::PrintF("\nDeviceOperations for %s\n%s", purpose, program.list_operations());
  if (flags.kernels) absl::PrintF("\nKernels for %s\n%s", purpose, program.list_kernels());
  return absl::OkStatus();
}

/// A step of training with AdamW, as `pass` leaves it.
absl::StatusOr<std::string> list_step_after(const std::string& pass, const Graph& graph, const Device& device,
                                            const TrainerOptions& options) {
  const Optimizer optimizer = AdamW();
  LZ_ASSIGN_OR_RETURN(const std::vector<TrainedParameter> trained, trained_parameters(graph, optimizer, options));
  LZ_ASSIGN_OR_RETURN(StepValues values, StepValues::create(graph));
  LZ_ASSIGN_OR_RETURN(const StepGraphs step, build_step_graphs(graph, optimizer, options, trained, values));
  return list_after(pass, step.last, device, step_compile_options(step, options));
}

absl::Status print_after(const std::string& pass, const Graph& graph, const Device& device, bool trains,
                         bool optimize) {
  LZ_ASSIGN_OR_RETURN(const std::string listing, trains ? list_step_after(pass, graph, device, {.optimize = optimize})
                                                        : list_after(pass, graph, device, {.optimize = optimize}));
  absl::PrintF("%s", listing);
  return absl::OkStatus();
}

}  // namespace

absl::Status inspect(const Device& device, const CommonFlags& common, const InspectFlags& flags) {
  Footprints seen = {.before_loading = platform::ProcessMemory::now()};
  LZ_ASSIGN_OR_RETURN(const Graph graph, open_graph(common));
  seen.after_loading = platform::ProcessMemory::now();

  const bool trains = flags.mode.empty() ? graph.outputs().empty() && graph.loss().valid() : flags.mode == "train";
  if (flags.after) return within(common.graph, print_after(*flags.after, graph, device, trains, common.optimize()));

  if (!flags.json && !flags.source) absl::PrintF("%s", flags.graphviz ? to_graphviz(graph) : list_graph(graph));
  if (flags.graphviz) return absl::OkStatus();

  if (!trains && flags.mode.empty() && graph.outputs().empty() && !flags.json && !flags.source) return absl::OkStatus();
  if (trains) {
    LZ_ASSIGN_OR_RETURN(const Parameters parameters, within(common.graph, Parameters::create(graph, device)));
    seen.after_loading.current -= static_cast<double>(drop_loaded_values({graph, parameters}));
    LZ_ASSIGN_OR_RETURN(const Trainer trainer, within(common.graph, Trainer::create(graph, parameters, AdamW(),
                                                                                    {.optimize = common.optimize()})));
    return print_program(trainer.program(), trains, flags, seen);
  }
  LZ_ASSIGN_OR_RETURN(const Program program,
                      within(common.graph, Program::compile(graph, device, {.optimize = common.optimize()})));
  return print_program(program, trains, flags, seen);
}

}  // namespace lazuli::executor
