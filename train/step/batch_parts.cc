#include "lazuli/train/step/batch_parts.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/runtime/fault_status.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/loss/composites.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/loss/softmax_cross_entropy.h"

namespace lazuli {
namespace {

const Node& behind_names(const GraphData& graph, int index) {
  while (is_a<Identity>(graph.nodes[index])) index = graph.nodes[index].inputs[0];
  return graph.nodes[index];
}

bool is_mean_over_labels(const Node& node) { return is_a<MeanOverLabels>(node); }

}  // namespace

absl::Status run_in_parts(Program& program, DataSet& data, int64_t batch, uint64_t seed,
                          absl::FunctionRef<absl::Status(const Part&)> collect) {
  const int64_t samples = data.samples().value_or(0);
  const auto bind = [&](const std::string& input, const Array& values) { return program.bind(input, values); };
  Part part;
  do {
    const int64_t size = batch == 0 ? samples : std::min(batch, samples - part.end);
    const double share = size == samples ? 1 : static_cast<double>(size) / static_cast<double>(samples);
    part = {.begin = part.end, .end = part.end + size, .share = share};

    LZ_RETURN_IF_ERROR(data.bind_range(part.begin, part.end, bind));
    program.reset();
    program.set_random_key({.seed = seed, .first_sample = part.begin});
    LZ_RETURN_IF_ERROR(renumber_sample(program.run(), [&](int64_t row) { return part.begin + row; }));
    LZ_RETURN_IF_ERROR(collect(part));
  } while (part.end < samples);
  return absl::OkStatus();
}

absl::Status check_divisible(const GraphData& graph, const std::vector<int>& roots) {
  std::vector<int> per_sample;
  for (const int root : roots) {
    const Node& node = behind_names(graph, root);
    if (is_mean_over_labels(node)) {
      per_sample.insert(per_sample.end(), node.inputs.begin(), node.inputs.end());
    } else {
      per_sample.push_back(root);
    }
  }

  const std::vector<bool> needed = graph.ancestors(per_sample);
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    // An end only pairs the states of a loop with their next values.
    if (!needed[index] || is_a<LoopEnd>(node)) continue;
    if (needs_batch_size(node)) return mixes_samples(node);
    const auto inputs = graph.operands(node);
    const bool reads_batch = std::ranges::any_of(inputs, [](const Operand& input) { return input.shape().batched(); });
    const auto* const lowered = primitive_of(node);
    if (!reads_batch || (node.type.shape.batched() && (lowered == nullptr || !lowered->mixes_samples(inputs))))
      continue;
    return mixes_samples(node);
  }
  return absl::OkStatus();
}

absl::Status mixes_samples(const Node& node) {
  const std::string subject = node.name.empty() ? "an unnamed node" : "node " + quote(node.name);
  return error(absl::StatusCode::kFailedPrecondition, "the batch cannot be cut into parts: %s (%s) %s", subject,
               kind_name(node),
               needs_batch_size(node) ? "does not keep the samples apart along its first axis" : "mixes samples");
}

TensorRef add_label_count(const TensorRef& x) {
  GraphData& graph = *GraphData::of(x);
  const Node& node = behind_names(graph, GraphData::node_of(x));
  return is_mean_over_labels(node) ? count_labels(graph.ref(node.inputs[1]), x.dtype()) : TensorRef();
}

TensorRef labels_behind(const TensorRef& x) {
  GraphData& graph = *GraphData::of(x);
  const Node& node = behind_names(graph, GraphData::node_of(x));
  if (!is_a<Accuracy, SoftmaxCrossEntropy, NllLoss>(node)) return {};
  const TensorRef target = graph.ref(node.inputs[1]);
  return is_integer(target.dtype()) ? target : TensorRef();
}

}  // namespace lazuli
