#include "lazuli/compiler/pipeline.h"

#include <array>

#include "lazuli/base/status.h"
#include "lazuli/compiler/outline_loops.h"
#include "lazuli/compiler/passes/correct_centering.h"
#include "lazuli/compiler/passes/decompose_attention.h"
#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/compiler/passes/eliminate_common_subexpressions.h"
#include "lazuli/compiler/passes/expand_gradients.h"
#include "lazuli/compiler/passes/fold_constants.h"
#include "lazuli/compiler/passes/gather_sparse_terms.h"
#include "lazuli/compiler/passes/isolate_gradient_targets.h"
#include "lazuli/compiler/passes/join_slice_gradients.h"
#include "lazuli/compiler/passes/multiply_quantized.h"
#include "lazuli/compiler/passes/pool_before_activation.h"
#include "lazuli/compiler/passes/raise_attention.h"
#include "lazuli/compiler/passes/raise_normalization.h"
#include "lazuli/compiler/passes/read_gradients_in_place.h"
#include "lazuli/compiler/passes/remove_copies.h"
#include "lazuli/compiler/passes/remove_empty_tensors.h"
#include "lazuli/compiler/passes/sample_columns.h"
#include "lazuli/compiler/passes/sink_loop_sums.h"
#include "lazuli/compiler/passes/sink_transposes.h"
#include "lazuli/compiler/passes/stack_branches.h"
#include "lazuli/compiler/passes/sum_embeddings.h"
#include "lazuli/compiler/passes/widen_narrow_types.h"

namespace lazuli {
namespace {

enum PassKind : uint8_t { kAlways, kOptimization };

struct GraphPass {
  std::string_view name;
  absl::StatusOr<Computation> (*run)(const Computation& source, const CompileMode& mode);
  PassKind kind;
};

constexpr auto kGraphPasses = std::to_array<GraphPass>({
    // These see the graph as the user built it, with whole layers.
    {"widen-narrow-types", widen_narrow_types, kAlways},
    {"remove-empty-tensors", remove_empty_tensors, kAlways},
    {"isolate-gradient-targets", isolate_gradient_targets, kAlways},
    {"multiply-quantized", multiply_quantized, kOptimization},
    {"pool-before-activation", pool_before_activation, kOptimization},
    {"decompose-composites", decompose_composites, kAlways},

    // These see the forward computation alone, so that the gradient of what they build comes with it.
    {"correct-centering", correct_centering, kAlways},
    {"raise-normalization", raise_normalization, kAlways},
    {"sum-embeddings", sum_embeddings, kOptimization},
    {"gather-sparse-terms", gather_sparse_terms, kOptimization},
    {"stack-branches", stack_branches, kOptimization},
    {"sample-columns", sample_columns, kOptimization},
    {"decompose-attention", decompose_attention, kAlways},
    {"raise-attention", raise_attention, kOptimization},
    {"sink-transposes", sink_transposes, kOptimization},
    {"expand-gradients", expand_gradients, kAlways},

    // These see the forward and backward computations, and the optimiser's update, as one graph.
    {"remove-copies", remove_copies, kOptimization},
    {"read-gradients-in-place", read_gradients_in_place, kOptimization},
    {"join-slice-gradients", join_slice_gradients, kOptimization},
    {"sink-loop-sums", sink_loop_sums, kOptimization},
    {"fold-constants", fold_constants, kOptimization},
    {"cse", eliminate_common_subexpressions, kOptimization},
    {"outline-loops", outline_loops, kAlways},
});

}  // namespace

std::vector<int> roots_of(const GraphData& graph, const std::vector<int>& outputs) {
  std::vector<int> roots = outputs;
  for (const auto& [state, value] : graph.updates) roots.insert(roots.end(), {state, value});
  return roots;
}

absl::StatusOr<Lowered> compile_graph(const Computation& source, size_t output_count, const CompileMode& mode) {
  LZ_ASSIGN_OR_RETURN(const Computation computation, run_graph_passes_through(kGraphPasses.back().name, source, mode));
  return lower(computation, output_count, /*accumulate_in_place=*/mode.optimize);
}

std::vector<std::string_view> graph_pass_names() {
  std::vector<std::string_view> names;
  names.reserve(kGraphPasses.size());
  for (const GraphPass& pass : kGraphPasses) names.push_back(pass.name);
  return names;
}

absl::StatusOr<Computation> run_graph_passes_through(std::string_view last, Computation computation,
                                                     const CompileMode& mode) {
  for (const GraphPass& pass : kGraphPasses) {
    if (pass.kind == kAlways || mode.optimize) {
      LZ_ASSIGN_OR_RETURN(computation, pass.run(computation, mode));
    }
    if (pass.name == last) break;
  }
  return computation;
}

}  // namespace lazuli
