#include "lazuli/train/step/step_graphs.h"

#include <functional>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/distributed/all_reduce.h"
#include "lazuli/train/optim/ranges.h"
#include "lazuli/train/step/accumulation.h"
#include "lazuli/train/step/batch_parts.h"
#include "lazuli/train/step/parameter_update.h"
#include "lazuli/train/step/running_statistics.h"
#include "lazuli/train/step/table_rows.h"

namespace lazuli {
namespace {

absl::StatusOr<TensorRef> add_checked_objective(const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(TensorRef objective, add_objective(graph));
  GraphData::of(graph).name_internally(kObjectiveName, require_finite(objective, "the objective"));
  return objective;
}

/// Adds the gradients for the whole batch, which are weighted means of those of its parts on all ranks:
///
///   gradient = sum over parts of (weight of the part * gradient of the part)
///
/// A part's weight is its fraction of the samples. If the loss is a mean over labels, it is its fraction of the labels
/// instead. Their total is known only after the last part, so the division by it comes last.
///
/// Each part's term is checked to be finite, while the sum may exist only inside the update's kernel. With clipping no
/// check is needed here: the norm is checked, and is finite only if every term is.
std::vector<BatchGradient> add_gradients(TensorRef objective, const std::vector<TrainedParameter>& trained,
                                         PartRole role, const Optimizer& optimizer, const TrainerOptions& options) {
  const int ranks = role == PartRole::kEarlier ? 1 : options.group.size();
  const double terms = static_cast<double>(options.parts) * options.group.size();
  const auto sum_over_batch = [&](const std::string& name, const TensorRef& own) {
    const TensorRef on_this_rank = accumulate(role, name, own, std::plus());
    return ranks > 1 ? all_reduce(on_this_rank) : on_this_rank;
  };

  const Graph graph = objective.graph();
  TensorRef all_labels;
  if (const TensorRef labels = graph.find(kLabelCountName); labels.valid()) {
    objective = objective * labels;
    all_labels = maximum(sum_over_batch("labels", labels), 1);
  } else if (role != PartRole::kOnly || ranks > 1) {
    objective = objective * StepValues::node(graph, StepValues::kShare, objective.dtype());
  }

  const std::optional<TableReads> tables = optimizer.is_lazy ? std::optional(TableReads(objective)) : std::nullopt;
  std::vector<BatchGradient> gradients;
  for (const TrainedParameter& parameter : trained) {
    GraphData::of(graph).subject_of_new_nodes = {parameter.name, Subject::Part::kGradient};
    TensorRef own = gradient(objective, graph.find(parameter.name));
    // The gradient of a narrow parameter is not rounded to its type.
    if (own.valid()) GraphData::of(graph).nodes[GraphData::node_of(own)].type.dtype = widened(own.dtype());
    const double limit = gradient_limit(optimizer, parameter, own.dtype()) / terms;
    if (!options.clip_norm) own = require_finite(own, "the gradient of " + quote(parameter.name), limit);
    const TensorRef total = sum_over_batch("gradient_sum." + parameter.name, own);
    gradients.push_back({all_labels.valid() ? total / cast(all_labels, total.dtype()) : total});

    const TensorRef entries = tables ? tables->count_entries_of(graph.find(parameter.name)) : TensorRef();
    if (entries.valid()) gradients.back().entries = sum_over_batch("entry_count." + parameter.name, entries);
  }
  GraphData::of(graph).subject_of_new_nodes = {};
  return gradients;
}

/// A large matrix is summed row by row first. Threads can share that work, and a table's gradient need not be stored.
TensorRef sum_of_squares(const TensorRef& x) {
  constexpr int64_t kLargeElements = 1 << 16;
  if (x.shape().rank() == 2 && x.shape().elements() >= kLargeElements) return sum(sum(square(x), {1}), {0});
  return sum(reshape(square(x), {x.shape().elements()}), {0});
}

/// Scales all gradients by min(1, largest_norm / their joint norm), as PyTorch's clip_grad_norm_ does.
void clip_by_global_norm(std::vector<BatchGradient>& gradients, double largest_norm, DType dtype) {
  TensorRef squares;
  for (const BatchGradient& gradient : gradients) {
    const TensorRef own = sum_of_squares(cast(gradient.values, dtype));
    squares = squares.valid() ? squares + own : own;
  }

  const TensorRef norm = require_finite(sqrt(squares), "the gradients' norm");
  const TensorRef factor = minimum(largest_norm / (norm + 1e-6), 1);
  for (auto& [values, entries] : gradients) values = values * cast(factor, values.dtype());
}

/// The nodes of the user's that a step computes.
std::vector<int> step_roots(const GraphData& graph, const TrainerOptions& options) {
  std::vector<int> roots = {graph.loss};
  for (const std::string& name : options.outputs) {
    if (graph.named.contains(name)) roots.push_back(graph.named.at(name));  // Compiling reports one that is missing.
  }
  return roots;
}

}  // namespace

absl::Status check_trainer_options(const Optimizer& optimizer, const TrainerOptions& options) {
  if (optimizer.name.empty() || !optimizer.rule) return invalid("an optimiser needs a name and a rule");
  LZ_RETURN_IF_ERROR(within(optimizer.name, check_non_negative("the rate", optimizer.rate)));
  if (options.clip_norm) LZ_RETURN_IF_ERROR(check_positive("the norm to clip to", *options.clip_norm));
  if (options.parts < 1) return invalid("a batch cannot be cut into %d parts", options.parts);
  if ((options.parts > 1 || options.group.size() > 1) && !options.outputs.empty())
    return invalid("a step in several parts, or on several ranks, can have no outputs");
  return absl::OkStatus();
}

absl::Status check_step(const Graph& graph, const Optimizer& optimizer, const TrainerOptions& options) {
  LZ_RETURN_IF_ERROR(check_trainer_options(optimizer, options));
  LZ_ASSIGN_OR_RETURN(const std::vector<TrainedParameter> trained, trained_parameters(graph, optimizer, options));
  LZ_ASSIGN_OR_RETURN(StepValues values, StepValues::create(graph));
  return build_step_graphs(graph, optimizer, options, trained, values).status();
}

absl::StatusOr<Graph> with_chosen_loss(const Graph& graph, const TrainerOptions& options) {
  Graph copy = graph.clone();
  if (options.loss.empty()) return copy;
  const TensorRef loss = copy.find(options.loss);
  if (!loss.valid()) return error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(options.loss));
  copy.set_loss({loss, Caller()});
  return copy;
}

absl::StatusOr<StepGraphs> build_step_graphs(const Graph& graph, const Optimizer& optimizer,
                                             const TrainerOptions& options,
                                             const std::vector<TrainedParameter>& trained, StepValues& values) {
  StepGraphs graphs;
  LZ_ASSIGN_OR_RETURN(graphs.last, with_chosen_loss(graph, options));
  GraphData& last = GraphData::of(graphs.last);
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_checked_objective(graphs.last));
  values.add_input_to(graphs.last);

  const int ranks = options.group.size();
  if (options.parts > 1 || ranks > 1) {
    LZ_RETURN_IF_ERROR(check_divisible(last, {last.loss}));
    if (const TensorRef labels = add_label_count(graphs.last.loss()); labels.valid())
      last.name_internally(kLabelCountName, labels);
  }

  const std::vector<int> roots = step_roots(last, options);
  if (options.parts > 1) {
    graphs.earlier = graphs.last.clone();
    const TensorRef cloned_objective = GraphData::of(*graphs.earlier).ref(GraphData::node_of(objective));
    add_gradients(cloned_objective, trained, PartRole::kEarlier, optimizer, options);
    add_running_statistics(*graphs.earlier, roots, PartRole::kEarlier, /*ranks=*/1);
  }

  const PartRole role = graphs.earlier ? PartRole::kLast : PartRole::kOnly;
  std::vector<BatchGradient> gradients = add_gradients(objective, trained, role, optimizer, options);
  if (options.clip_norm && !gradients.empty()) clip_by_global_norm(gradients, *options.clip_norm, objective.dtype());
  LZ_ASSIGN_OR_RETURN(const std::vector<WeightLimit> limits,
                      find_weight_limits(GraphData::of(graph), options, trained));
  LZ_RETURN_IF_ERROR(add_updates(optimizer, trained, gradients, limits, values));
  add_running_statistics(graphs.last, roots, role, ranks);
  return graphs;
}

CompileOptions step_compile_options(const StepGraphs& graphs, const TrainerOptions& options) {
  std::vector<std::string> outputs = options.outputs;
  if (graphs.last.find(kLabelCountName).valid()) outputs.emplace_back(kLabelCountName);
  outputs.emplace_back(kObjectiveName);
  return {
      .outputs = std::move(outputs), .optimize = options.optimize, .training = true, .precision = options.precision};
}

}  // namespace lazuli
