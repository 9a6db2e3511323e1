// A graph for inference as one file of C99 and its header. This is a consumer of plans, as a back end is: the passes
// are those of any program, and only the last step, from kernels to text, is its own.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "lazuli/compiler/program.h"

namespace lazuli::export_c {

struct ExportOptions {
  /// What each name in the header starts with.
  std::string name = "net";
  /// If not, the program reads them from a file.
  bool embeds_weights = true;
  /// How many samples a run takes.
  int64_t batch = 1;
  /// Its outputs, and whether to optimise.
  CompileOptions compile;
};

struct ExportedFiles {
  std::string header;
  std::string source;
  /// Empty if they are in the source.
  std::string weights;
};

/// A graph with a free dimension other than the batch, or that draws random numbers, is refused.
absl::StatusOr<ExportedFiles> export_graph(const Graph& graph, const Parameters& parameters,
                                           const ExportOptions& options);

}  // namespace lazuli::export_c
