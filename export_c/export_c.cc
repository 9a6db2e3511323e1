#include "lazuli/export_c/export_c.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/export_c/interface.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/nn/composites.h"

namespace lazuli::export_c {
namespace {

/// No size in bytes then overflows.
constexpr int64_t kMaxBatch = 1 << 16;

absl::Status check_name(const std::string& name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!name.empty() && absl::ascii_isalpha(name[0]) && std::ranges::all_of(name, is_allowed)) return absl::OkStatus();
  return invalid("the name %s must start with a letter, and have only letters, digits and underscores", quote(name));
}

/// Names the last operation before a node that selects by the data, which is what a model's author knows it by.
std::string selection_behind(const GraphData& graph, int node) {
  const std::vector<bool> is_ancestor = graph.ancestors({node});
  for (int index = node; index >= 0; --index) {
    if (is_ancestor[index] && is_a<HostOperation>(graph.nodes[index]))
      return ", after " + kind_name(graph.nodes[index]);
  }
  return "";
}

/// `is_live` is by node.
absl::Status check_nodes(const GraphData& graph, const std::vector<bool>& is_live) {
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!is_live[index] || node.operation == nullptr) continue;
    const std::string name = graph.subject_of(index).name;
    const std::string what = kind_name(node) + (name.empty() ? "" : " at " + quote(name));
    if (node.operation->measures) {
      return error(absl::StatusCode::kUnimplemented, "%s cannot be exported: it takes the size %s from the data%s",
                   what, quote(node.operation->measures->name()), selection_behind(graph, index));
    }
    if (is_a<RandomTensor>(node))
      return error(absl::StatusCode::kUnimplemented, "%s cannot be exported; make its random numbers an input", what);
  }
  return absl::OkStatus();
}

absl::StatusOr<Computation> with_batch(const Computation& source, int64_t batch) {
  Specializer specializer(source);
  std::vector<std::string> free;
  for (const Dim dim : specializer.dims()) {
    if (dim != kBatch) free.emplace_back(dim.name());
  }
  if (!free.empty()) return error(absl::StatusCode::kFailedPrecondition, "C needs a size for %s", quoted_list(free));
  return specializer.specialize(std::vector<int64_t>(specializer.dims().size(), batch));
}

/// Computes what depends on the parameters alone, and returns it by its tensors.
absl::StatusOr<std::map<int, Array>> derive_weights(Derivation derivation, const Parameters& parameters) {
  std::map<int, Array> values;
  const std::vector<int> results = derivation.results;
  if (results.empty()) return values;

  LZ_ASSIGN_OR_RETURN(const auto derived, DerivedWeights::create(std::move(derivation), parameters.device()));
  Runner& runner = derived->runner();
  const std::vector<TensorInfo>& tensors = runner.operations().tensors;
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    if (tensors[tensor].role != TensorRole::kExternal) continue;
    const absl::StatusOr<Buffer> parameter = ParameterStore::of(parameters).find(tensors[tensor].name);
    if (parameter.ok()) LZ_RETURN_IF_ERROR(runner.bind_weights(tensor, *parameter));
  }
  LZ_RETURN_IF_ERROR(derived->refresh(/*version=*/0));

  for (size_t i = 0; i < results.size(); ++i) {
    const TensorType& type = tensors[results[i]].type;
    LZ_ASSIGN_OR_RETURN(values[results[i]], Array::zeros(type.dtype, type.shape));
    LZ_RETURN_IF_ERROR(runner.queue().download(values[results[i]].bytes(), derived->address_of(i)));
  }
  return values;
}

}  // namespace

absl::StatusOr<ExportedFiles> export_graph(const Graph& graph, const Parameters& parameters,
                                           const ExportOptions& options) {
  LZ_RETURN_IF_ERROR(check_name(options.name));
  if (options.batch < 1 || options.batch > kMaxBatch) return invalid("the batch must be from 1 to %d", kMaxBatch);
  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options.compile));
  const GraphData& data = GraphData::of(graph);

  // The next value of each state is computed as a further output.
  Computation source = {graph, outputs};
  for (const auto& [state, next] : data.kept) source.roots.push_back(next);
  const std::vector<bool> is_live = data.ancestors(source.roots);
  LZ_RETURN_IF_ERROR(check_nodes(data, is_live));
  LZ_ASSIGN_OR_RETURN(const Computation sized, with_batch(source, options.batch));

  const CompileMode mode = {.optimize = options.compile.optimize, .limits = limits_of_c()};
  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(sized, sized.roots.size(), mode));
  OperationList& operations = lowered.operations;
  for (const OperationList::Step& step : operations.steps)
    LZ_RETURN_IF_ERROR(step.operation->check_batch(options.batch));
  LZ_ASSIGN_OR_RETURN(const auto derived, derive_weights(split_derived_weights(operations, data, mode), parameters));

  // Give each input, state and weight its location.
  PlanWriter writer(options.batch, mode.optimize, kFirstErrorOfKernels);
  Interface interface = {.name = options.name};
  std::map<std::string, std::string> addresses;
  for (size_t i = 0; i < data.kept.size(); ++i) {
    const TensorType type = writer.sized(operations.tensors[lowered.roots[outputs.size() + i]].type);
    addresses[data.nodes[data.kept[i].state].name] = writer.reserve(type.bytes());
  }
  interface.state_bytes = writer.reserved_bytes();
  for (const TensorRef& input : graph.inputs()) {
    if (!is_live[GraphData::node_of(input)]) continue;
    addresses[input.name()] = "(const unsigned char*)" + input_parameter(interface.inputs.size());
    interface.inputs.push_back({input.name(), writer.sized(input.type())});
  }

  std::vector<Location> tensors(operations.tensors.size());
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    const TensorInfo& info = operations.tensors[tensor];
    if (info.role != TensorRole::kExternal) continue;
    tensors[tensor].key = absl::StrCat(tensor);
    if (derived.contains(tensor)) {
      tensors[tensor].weight = derived.at(tensor);
    } else if (addresses.contains(info.name)) {
      tensors[tensor].address = addresses.at(info.name);
    } else if (info.name != kRandomKeyName) {
      LZ_ASSIGN_OR_RETURN(tensors[tensor].weight, parameters.get(info.name));
    }
  }

  // Results leave the scratch memory only once all checks have passed. Lowering has given each a tensor of its own, so
  // the next value of one state never lies in another state.
  LZ_ASSIGN_OR_RETURN(tensors, writer.write(operations, std::move(tensors)));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Location& result = tensors[lowered.roots[i]];
    interface.outputs.push_back({data.nodes[outputs[i]].name, result.type});
    writer.copy(result, output_parameter(i));
  }
  for (size_t i = 0; i < data.kept.size(); ++i)
    writer.copy(tensors[lowered.roots[outputs.size() + i]], addresses.at(data.nodes[data.kept[i].state].name));
  return write_files(interface, writer, options.embeds_weights);
}

}  // namespace lazuli::export_c
