// A program as any one pass of the compiler leaves it, for people to read.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "lazuli/compiler/program.h"

namespace lazuli {

/// The names of all passes in their order: those on the graph, "lower", and those on kernels.
std::vector<std::string_view> pass_names();

/// Compiles as Program::compile does, but stops after `pass`, and lists the graph, the DeviceOperations or the kernels
/// as they are there.
absl::StatusOr<std::string> list_after(std::string_view pass, const Graph& graph, const Device& device,
                                       const CompileOptions& options = {});

}  // namespace lazuli
