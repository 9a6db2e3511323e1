#include <algorithm>
#include <cmath>

#include "lazuli/device/tensor/element.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/io/input_files.h"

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
    LZ_ASSIGN_OR_RETURN(data[name], within("input " + quote(name), open_npy_input(file, input->type)));
    needed.erase(input);
  }

  if (flags.data.empty()) {
    if (needed.empty()) return data;
    return invalid("input %s is missing; give it with --data or --input", quote(needed[0].name));
  }
  LZ_ASSIGN_OR_RETURN(Arrays rest, load_data(flags.data, flags.positions, flags.table, graph, needed));
  data.merge(rest);
  return data;
}

/// Finds out before the run whether each result has a row for each sample.
absl::Status check_fit_table(const Graph& graph, const RunFlags& flags) {
  if (flags.grads) return invalid("--out: gradients have no row for each sample, so a table cannot hold them");
  std::vector<TensorRef> results = flags.outputs.empty() ? graph.outputs() : std::vector<TensorRef>();
  for (const std::string& name : flags.outputs) results.push_back(graph.find(name));

  const auto is_batched = [](const TensorRef& result) { return result.shape().batched(); };
  const auto other = std::ranges::find_if_not(results, is_batched);
  if (other == results.end() || std::ranges::none_of(results, is_batched)) return absl::OkStatus();
  return invalid("--out: %s is %s, with no row for each sample. --output chooses the results for the table",
                 quote(other->name()), other->type().to_string());
}

absl::StatusOr<Arrays> evaluate(Evaluator& evaluator, const Arrays& data, int64_t batch) {
  absl::StatusOr<Arrays> results = evaluator.run(data, batch);
  if (batch > 0 || !absl::IsResourceExhausted(results.status())) return results;
  return error(results.status().code(), "%s. --batch N takes fewer samples at a time", results.status().message());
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
  LZ_RETURN_IF_ERROR(check_has_table(flags.table, {flags.data}));
  const bool writes_table = has_extension_of(flags.out, OutputFormat::kTable);
  const Output out = {"--out", flags.out, writes_table ? OutputFormat::kTable : OutputFormat::kSafetensors,
                      FileKind::kArrays, flags.overwrite};
  std::vector<std::string> inputs = {common.graph, flags.data};
  for (const auto& [name, file] : files.inputs) inputs.push_back(file);
  LZ_RETURN_IF_ERROR(check_output(out, inputs));

  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, files));
  EvaluatorOptions options = {.gradients = flags.grads, .optimize = common.optimize(), .seed = common.seed};
  if (!flags.outputs.empty()) options.outputs = flags.outputs;
  LZ_ASSIGN_OR_RETURN(Evaluator evaluator,
                      within(common.graph, Evaluator::create(model.graph, model.parameters, options)));
  if (writes_table) LZ_RETURN_IF_ERROR(check_fit_table(model.graph, flags));

  LZ_ASSIGN_OR_RETURN(const Arrays data, load_inputs(model.graph, evaluator.inputs(), files, flags));
  LZ_ASSIGN_OR_RETURN(const Arrays results, evaluate(evaluator, data, flags.batch));
  if (writes_table) return write_output(out, [&] { return save_table(flags.out, results); });
  if (!flags.out.empty()) return write_arrays(out, results);
  print_summary(results);
  return absl::OkStatus();
}

}  // namespace lazuli::executor
