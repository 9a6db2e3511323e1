#include "lazuli/executor/commands/memory_report.h"

#include <algorithm>

namespace lazuli::executor {
namespace {

double bytes_at_batch(const std::vector<NamedType>& tensors, int64_t batch) {
  double total = 0;
  for (const auto& [name, type] : tensors) {
    auto bytes = static_cast<double>(size_of(type.dtype));
    for (const Dim size : type.shape.sizes())
      bytes *= static_cast<double>(size.substituted([&](Dim) { return batch; }).size());
    total += bytes;
  }
  return total;
}

std::string memory_line(const char* label, double bytes) {
  return formatted("  %-46s %11s\n", label, bytes_text(bytes));
}

}  // namespace

double MemoryReport::peak_bytes() const { return std::max(running_bytes, setup_bytes); }

std::string MemoryReport::to_string() const {
  std::string text;
  for (const MemoryPart& part : parts) {
    if (part.bytes > 0) text += memory_line(part.label, part.bytes);
  }
  text += memory_line("total while it runs", running_bytes);
  text += memory_line("  of that, on the device", device_bytes);
  text += memory_line("while it is loaded and compiled", setup_bytes);
  return text + memory_line("peak", peak_bytes());
}

MemoryReport report_memory(const Program& program, bool trains, int64_t batch, const Footprints& seen) {
  const MemoryUse use = program.memory_use(batch);

  // What the libraries, the importer and the compilers hold can only be measured. The parameters and the state are in
  // the last measurement if the device's memory is the host's, and then must not count twice.
  const double loaded = std::max(0.0, seen.after_loading.current - seen.before_loading.current);
  const double compiled = seen.after_compiling.current - loaded - use.parameters - use.state;
  const double process = std::max(seen.before_loading.current, compiled);

  // The data is held as it was read, and again as the batch: on the device, or else on the host. Training prepares the
  // next batch while it works on this one.
  const double batch_bytes = bytes_at_batch(program.inputs(), batch);
  const double inputs = batch_bytes + std::max(batch_bytes, use.inputs) + (trains ? batch_bytes : 0);
  MemoryReport report = {.parts = {{"process", "the process and its libraries", process},
                                   {"loaded", "the graph, with the weights from its file", loaded},
                                   {"parameters", "parameters", use.parameters},
                                   {"state", "optimiser state", use.state},
                                   {"working", "working memory", use.working},
                                   {"derived_weights", "derived weights", use.derived_weights},
                                   {"packed_weights", "packed weights", use.packed_weights},
                                   {"scratch", "scratch memory and partial sums", use.scratch},
                                   {"inputs", "inputs, as read and as batches", inputs},
                                   {"outputs", "outputs, as read back", bytes_at_batch(program.outputs(), batch)}},
                         .device_bytes = use.total(),
                         .setup_bytes = seen.after_compiling.peak};
  for (const MemoryPart& part : report.parts) report.running_bytes += part.bytes;
  return report;
}

}  // namespace lazuli::executor
