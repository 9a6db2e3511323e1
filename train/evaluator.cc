#include "lazuli/train/evaluator.h"

#include <algorithm>
#include <map>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/train/step/batch_parts.h"

namespace lazuli {
namespace {

/// The program's name for a gradient is this and then NAME.grad. No user's name can start so.
constexpr std::string_view kGradientPrefix = "lazuli.gradient:";
/// Starts the name of the number of labels over which a result is a mean.
constexpr std::string_view kLabelsPrefix = "lazuli.labels:";

/// Puts the results of the parts together.
class Results {
 public:
  explicit Results(int64_t samples) : samples_(samples) {}

  /// Appends a part's samples to the result. An unbatched result is the same for every part.
  absl::Status append(const std::string& name, const TensorType& type, const Array& values, const Part& part) {
    Array& whole = arrays_[name];
    if (part.share == 1 || !type.shape.batched()) {
      whole = values;
      return absl::OkStatus();
    }
    if (part.begin == 0) {
      LZ_ASSIGN_OR_RETURN(whole, Array::zeros(type.dtype, with_size(values.shape(), 0, samples_)));
    }
    std::ranges::copy(values.bytes(), whole.bytes().begin() +
                                          with_size(values.shape(), 0, part.begin).elements() * size_of(type.dtype));
    return absl::OkStatus();
  }

  /// The result is the weighted mean of the parts' values, or zeros while no part has any weight.
  void average(const std::string& name, const Array& values, double weight) {
    Mean& mean = means_[name];
    mean.sums.resize(values.shape().elements());
    mean.weight += weight;
    for (int64_t i = 0; i < std::ssize(mean.sums); ++i) {
      mean.sums[i] += weight * values.at(i);
      values.set(i, mean.weight > 0 ? mean.sums[i] / mean.weight : 0);
    }
    arrays_[name] = values;
  }

  Arrays arrays() && { return std::move(arrays_); }

 private:
  struct Mean {
    std::vector<double> sums;
    double weight = 0;
  };

  int64_t samples_;
  Arrays arrays_;
  std::map<std::string, Mean> means_;
};

}  // namespace

absl::StatusOr<Evaluator> Evaluator::create(const Graph& graph, const Parameters& parameters,
                                            const EvaluatorOptions& options) {
  const Graph extended = graph.clone();
  GraphData& data = GraphData::of(extended);
  std::vector<std::string> names = options.outputs.value_or(std::vector<std::string>());
  if (!options.outputs) {
    for (const TensorRef& output : graph.outputs()) names.push_back(output.name());
  }

  std::vector<int> roots;
  std::map<std::string, std::string> label_counts;
  const auto weight_by_labels = [&](const std::string& result, const TensorRef& count) {
    if (!count.valid()) return;
    const std::string name = std::string(kLabelsPrefix) + result;
    if (label_counts.emplace(result, name).second) data.name_internally(name, count);
  };
  for (const std::string& name : names) {
    if (!data.named.contains(name)) continue;  // Compiling reports it.
    roots.push_back(data.named[name]);
    weight_by_labels(name, add_label_count(extended.find(name)));
  }

  if (options.gradients) {
    LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_objective(extended));
    roots.push_back(data.loss);
    for (const TensorRef& parameter : extended.parameters()) {
      if (!parameter.trainable()) continue;
      const std::string name = parameter.name() + ".grad";
      if (std::ranges::count(names, name) > 0) return invalid("%s names both an output and a gradient", quote(name));
      names.push_back(std::string(kGradientPrefix) + name);
      data.name_internally(names.back(), gradient(objective, parameter));
      weight_by_labels(names.back(), add_label_count(extended.loss()));
    }
  }
  for (const auto& [result, count] : label_counts) names.push_back(count);

  absl::Status divisible = check_divisible(data, roots);
  if (options.gradients) {
    for (const int node : batch_normalizations(data, roots)) divisible.Update(mixes_samples(data.nodes[node]));
  }

  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(extended, parameters,
                                                        {names, options.optimize, /*training=*/options.gradients}));
  return Evaluator(std::move(program), std::move(label_counts), std::move(divisible), options.seed);
}

absl::StatusOr<Arrays> Evaluator::run(const Arrays& data, int64_t batch) {
  if (batch < 0) return invalid("a batch cannot have %d samples", batch);
  CompiledProgram& compiled = CompiledProgram::of(program_);
  compiled.use_defaults();
  LZ_ASSIGN_OR_RETURN(DataSet set, DataSet::create(data, compiled.inputs_in(data)));
  const int64_t samples = set.samples().value_or(0);
  const bool is_cut = batch > 0 && batch < samples;
  if (is_cut) LZ_RETURN_IF_ERROR(divisible_);

  Results results(samples);
  const auto collect = [&](const Part& part) -> absl::Status {
    for (const auto& [output, type] : program_.outputs()) {
      if (output.starts_with(kLabelsPrefix)) continue;
      LZ_ASSIGN_OR_RETURN(const Array values, program_.read(output));
      const bool is_gradient = output.starts_with(kGradientPrefix);
      const std::string name = is_gradient ? output.substr(kGradientPrefix.size()) : output;
      if (is_cut && label_counts_.contains(output)) {
        LZ_ASSIGN_OR_RETURN(const Array labels, program_.read(label_counts_.at(output)));
        results.average(name, values, labels.at(0));
      } else if (is_cut && is_gradient) {
        results.average(name, values, part.share);
      } else {
        LZ_RETURN_IF_ERROR(results.append(name, type, values, part));
      }
    }
    return absl::OkStatus();
  };
  LZ_RETURN_IF_ERROR(run_in_parts(program_, set, batch, seed_, collect));
  return std::move(results).arrays();
}

}  // namespace lazuli
