#include "lazuli/compiler/pass_listing.h"

#include <algorithm>
#include <optional>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/passes/pipeline.h"

namespace lazuli {
namespace {

constexpr std::string_view kLoweringName = "lower";

bool is_among(const std::vector<std::string_view>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names = graph_pass_names();
  names.push_back(kLoweringName);
  for (const std::string_view name : kernel_pass_names()) names.push_back(name);
  return names;
}

absl::StatusOr<std::string> list_after(std::string_view pass, const Graph& graph, const Device& device,
                                       const CompileOptions& options) {
  if (!is_among(pass_names(), pass)) {
    return invalid("there is no pass %s; the passes are %s", quote(pass), quoted_list(pass_names()));
  }

  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options));
  const CompileMode mode = compile_mode(device, options);
  const Computation source = {graph, roots_of(GraphData::of(graph), outputs)};
  if (const Dims dims = Specializer(source).dims(); !dims.empty())
    return error(absl::StatusCode::kFailedPrecondition, "the passes need a size for %s", quote(dims[0].name()));
  if (is_among(graph_pass_names(), pass)) {
    LZ_ASSIGN_OR_RETURN(const Computation computation, run_graph_passes_through(pass, source, mode));
    return computation.to_string();
  }

  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(source, outputs.size(), mode));
  lowered.operations.matmul_precision = options.precision;
  if (pass == kLoweringName) return lowered.operations.to_string();

  // What depends on the parameters alone is planned as a program of its own.
  const auto list_kernels = [&](const OperationList& operations) {
    return list_kernels_after(pass, operations, mode.limits, mode.optimize);
  };
  const Derivation derived = split_derived_weights(lowered.operations, GraphData::of(graph), mode);
  LZ_ASSIGN_OR_RETURN(std::string each_run, list_kernels(lowered.operations));
  if (derived.results.empty()) return each_run;

  LZ_ASSIGN_OR_RETURN(const std::string derivation, list_kernels(derived.operations));
  return join_with_derivation(derivation, each_run);
}

}  // namespace lazuli
