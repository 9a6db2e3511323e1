// What an exported network shows to its program: the header, and the functions that it declares.
#pragma once

#include <string>
#include <vector>

#include "lazuli/export_c/export_c.h"
#include "lazuli/export_c/plan_writer.h"

namespace lazuli::export_c {

struct Interface {
  std::string name;
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  /// The state lies at the start of the scratch memory.
  int64_t state_bytes = 0;
};

/// The errors before it are about the scratch memory and the weights.
inline constexpr int kFirstErrorOfKernels = 4;

/// What the statements of a PlanWriter may call the caller's memory.
inline std::string input_parameter(size_t number) { return absl::StrCat("input", number); }
inline std::string output_parameter(size_t number) { return absl::StrCat("output", number); }

absl::StatusOr<ExportedFiles> write_files(const Interface& interface, const PlanWriter& plan, bool embeds_weights);

}  // namespace lazuli::export_c
