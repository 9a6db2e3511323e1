#include "lazuli/executor/commands.h"

namespace lazuli::executor {
namespace {

void print_program(const Program& program, const char* purpose, const InspectFlags& flags) {
  absl::PrintF("working memory for %s at batch %d: %s\n", purpose, flags.batch,
               bytes_text(program.arena_bytes(flags.batch)));
  if (flags.operations) absl::PrintF("\nDeviceOperations for %s\n%s", purpose, program.list_operations());
  if (flags.kernels) absl::PrintF("\nKernels for %s\n%s", purpose, program.list_kernels());
}

}  // namespace

absl::Status inspect(const Device& device, const CommonFlags& common, const InspectFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, open_graph(common));
  absl::PrintF("%s", flags.graphviz ? to_graphviz(graph) : list_graph(graph));
  if (flags.graphviz) return absl::OkStatus();

  const bool trains = flags.mode.empty() ? graph.outputs().empty() && graph.loss().valid() : flags.mode == "train";
  if (!trains && flags.mode.empty() && graph.outputs().empty()) return absl::OkStatus();
  if (trains) {
    LZ_ASSIGN_OR_RETURN(const Trainer trainer,
                        within(common.graph, Trainer::create(graph, device, AdamW(), {.optimize = common.optimize()})));
    print_program(trainer.program(), "training with AdamW", flags);
  } else {
    LZ_ASSIGN_OR_RETURN(const Program program,
                        within(common.graph, Program::compile(graph, device, {.optimize = common.optimize()})));
    print_program(program, "inference", flags);
  }
  return absl::OkStatus();
}

}  // namespace lazuli::executor
