#include <algorithm>
#include <cmath>

#include "lazuli/device/tensor/element.h"
#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {
namespace {

absl::StatusOr<DataFiles> files_of(const RunFlags& flags) {
  DataFiles files = {flags.data};
  for (const std::string& assignment : flags.inputs) {
    const std::string name = assignment.substr(0, assignment.find('='));
    if (!files.inputs.emplace(name, assignment.substr(name.size() + 1)).second)
      return invalid("--input: %s is given twice", quote(name));
  }
  return files;
}

/// Takes what --input names from there, and the rest from --data.
absl::StatusOr<Arrays> load_inputs(const Graph& graph, std::vector<NamedType> needed, const DataFiles& files,
                                   const RunFlags& flags) {
  Arrays data;
  for (const NamedType& input : graph.optional_inputs()) {
    if (files.inputs.contains(input.name)) needed.push_back(input);
  }
  for (const auto& [name, file] : files.inputs) {
    const auto input = std::ranges::find(needed, name, &NamedType::name);
    if (input == needed.end() && std::ranges::count(graph.inputs(), name, &TensorRef::name) == 0)
      return invalid("--input: the graph has no input %s", quote(name));
    if (input == needed.end()) continue;
    LZ_ASSIGN_OR_RETURN(data[name], within("input " + quote(name), load_npy(file, input->type)));
    needed.erase(input);
  }

  if (flags.data.empty()) {
    if (needed.empty()) return data;
    return invalid("input %s is missing; give it with --data or --input", quote(needed[0].name));
  }
  LZ_ASSIGN_OR_RETURN(Arrays rest, load_data(flags.data, flags.positions, graph, needed));
  data.merge(rest);
  return data;
}

void print_values(const Array& values) {
  constexpr int64_t kShown = 10;
  const int64_t count = values.shape().elements();
  const int digits = !is_float(values.dtype()) ? 19 : (values.dtype() == DType::kF64 ? 15 : 7);
  for (int64_t i = 0; i < std::min(count, kShown); ++i)
    absl::PrintF(" %.*Lg", digits, read_element(values.bytes().data(), values.dtype(), i));
  if (count <= kShown) return;

  double least = INFINITY;
  double most = -least;
  double sum = 0;
  int64_t nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = values.at(i);
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    sum += value;
    nans += std::isnan(value) ? 1 : 0;
  }
  absl::PrintF(" ...\n  min %.7g, mean %.7g, max %.7g", least, sum / static_cast<double>(count), most);
  if (nans > 0) absl::PrintF(", %d NaN", nans);
}

void print_summary(const Arrays& results) {
  for (const auto& [name, array] : results) {
    absl::PrintF("%s: %s\n ", printable(name), array.type().to_string());
    print_values(array);
    absl::PrintF("\n");
  }
}

}  // namespace

absl::Status run(const Device& device, const CommonFlags& common, const RunFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const DataFiles files, files_of(flags));
  const Output out = {"--out", flags.out, OutputFormat::kSafetensors, FileKind::kArrays, flags.overwrite};
  std::vector<std::string> inputs = {common.graph, flags.data};
  for (const auto& [name, file] : files.inputs) inputs.push_back(file);
  LZ_RETURN_IF_ERROR(check_output(out, inputs));

  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, files));
  EvaluatorOptions options = {.gradients = flags.grads, .optimize = common.optimize(), .seed = common.seed};
  if (!flags.outputs.empty()) options.outputs = flags.outputs;
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator,
                      within(common.graph, Evaluator::create(model.graph, model.parameters, options)));

  LZ_ASSIGN_OR_RETURN(const Arrays data, load_inputs(model.graph, evaluator.inputs(), files, flags));
  LZ_ASSIGN_OR_RETURN(const Arrays results, evaluator.run(data, flags.batch));
  if (!flags.out.empty()) return write_arrays(out, results);
  print_summary(results);
  return absl::OkStatus();
}

}  // namespace lazuli::executor
