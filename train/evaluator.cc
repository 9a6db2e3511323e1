#include "lazuli/train/evaluator.h"

#include <algorithm>
#include <map>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/objective.h"
#include "lazuli/train/parts.h"

namespace lazuli {
namespace {

/// What the program calls a gradient, before NAME.grad. No user's name starts so.
constexpr std::string_view kGradientPrefix = "lazuli.gradient:";

/// Puts the results of the parts together: samples one after another, and gradients as a weighted sum.
class Results {
 public:
  explicit Results(int64_t samples) : samples_(samples) {}

  absl::Status add(const NamedType& output, const Array& values, const Part& part) {
    const bool is_gradient = output.name.starts_with(kGradientPrefix);
    Array& whole = arrays_[is_gradient ? output.name.substr(kGradientPrefix.size()) : output.name];
    if (part.share == 1 || !(is_gradient || output.type.shape.batched())) {
      whole = values;
      return absl::OkStatus();
    }
    if (part.begin == 0) {
      LZ_ASSIGN_OR_RETURN(whole, Array::zeros(output.type.dtype, output.type.shape.at_batch(samples_)));
    }
    if (!is_gradient) {
      std::ranges::copy(values.bytes(), whole.bytes().begin() + output.type.bytes(part.begin));
      return absl::OkStatus();
    }
    std::vector<double>& sums = sums_[output.name];
    sums.resize(values.shape().elements());
    for (int64_t i = 0; i < std::ssize(sums); ++i) whole.set(i, sums[i] += part.share * values.at(i));
    return absl::OkStatus();
  }

  Arrays arrays() && { return std::move(arrays_); }

 private:
  int64_t samples_;
  Arrays arrays_;
  std::map<std::string, std::vector<double>> sums_;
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
  for (const std::string& name : names) {
    if (data.named.contains(name)) roots.push_back(data.named[name]);  // Compiling reports one that is missing.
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
    }
  }
  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(extended, parameters,
                                                        {names, options.optimize, /*training=*/options.gradients}));
  return Evaluator(std::move(program), check_divisible(data, roots), options.seed);
}

absl::StatusOr<Arrays> Evaluator::run(const Arrays& data, int64_t batch) {
  if (batch < 0) return invalid("a batch cannot have %d samples", batch);
  program_.use_defaults();
  LZ_ASSIGN_OR_RETURN(const DataSet set, DataSet::create(data, program_.inputs_in(data)));
  const int64_t samples = set.samples().value_or(0);
  if (batch > 0 && batch < samples) LZ_RETURN_IF_ERROR(divisible_);
  Results results(samples);
  const auto collect = [&](const Part& part) -> absl::Status {
    for (const NamedType& output : program_.outputs()) {
      LZ_ASSIGN_OR_RETURN(const Array values, program_.read(output.name));
      LZ_RETURN_IF_ERROR(results.add(output, values, part));
    }
    return absl::OkStatus();
  };
  LZ_RETURN_IF_ERROR(run_in_parts(program_, set, batch, seed_, collect));
  return std::move(results).arrays();
}

}  // namespace lazuli
