#include "lazuli/compiler/compiled_program.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {

absl::StatusOr<std::vector<int>> find_outputs(const Graph& graph, const CompileOptions& options) {
  LZ_RETURN_IF_ERROR(graph.status());
  std::vector<int> nodes = options.outputs ? std::vector<int>() : GraphData::of(graph).outputs;
  for (const std::string& name : options.outputs.value_or(std::vector<std::string>())) {
    nodes.push_back(GraphData::node_of(graph.find(name)));
    if (nodes.back() == kNoNode) return error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(name));
  }
  if (nodes.empty()) return invalid("there is nothing to compute: the graph has no outputs");
  return nodes;
}

CompileMode compile_mode(const Device& device, const CompileOptions& options) {
  return {options.training, options.optimize, device.backend()->info().limits};
}

absl::StatusOr<std::optional<DerivedWeights>> split_derived_weights(OperationList& operations, const Graph& graph,
                                                                    const Device& device,
                                                                    const CompileOptions& options) {
  if (options.training || !options.optimize) return std::nullopt;

  const GraphData& data = GraphData::of(graph);
  const auto is_parameter = [&](const TensorInfo& leaf) {
    return data.nodes[data.named.at(leaf.name)].kind == NodeKind::kParameter;
  };
  return DerivedWeights::split_from(operations, device, is_parameter);
}

std::string join_with_derivation(const std::string& derivation, const std::string& each_run) {
  return "when the parameters have changed:\n" + derivation + "in each run:\n" + each_run;
}

absl::StatusOr<Program> CompiledProgram::compile(const Graph& graph, const Parameters& parameters,
                                                 const CompileOptions& options, TailCutter cut_tail) {
  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options));
  const GraphData& data = GraphData::of(graph);
  const Device& device = parameters.device();

  // Run the graph passes, and lower the result to DeviceOperations.
  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(graph, outputs, compile_mode(device, options)));

  // Split off what is computed before a run, and what is computed after it.
  LZ_ASSIGN_OR_RETURN(auto derived, split_derived_weights(lowered.operations, graph, device, options));
  LZ_ASSIGN_OR_RETURN(std::unique_ptr<ProgramTail> tail, cut_tail(lowered.operations));

  // Plan the rest, and have the back end compile it.
  LZ_ASSIGN_OR_RETURN(auto runner, Runner::create(device, std::move(lowered.operations), options.optimize));
  if (tail) tail->attach(*runner);

  LZ_ASSIGN_OR_RETURN(const Parameters state, ParameterStore::create(graph, NodeKind::kState, device, /*seed=*/0));
  std::unique_ptr<CompiledProgram> compiled(new CompiledProgram(parameters, state));
  compiled->runner_ = std::move(runner);
  compiled->derived_ = std::move(derived);
  compiled->tail_ = std::move(tail);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node& node = data.nodes[outputs[i]];
    const bool is_new = compiled->output_tensors_.emplace(node.name, lowered.roots[i]).second;
    if (is_new) compiled->outputs_.push_back({node.name, node.type});
  }
  LZ_RETURN_IF_ERROR(compiled->connect_leaves(data, data.ancestors(roots_of(data, outputs))));

  Program program(std::move(compiled));
  program.set_random_key({});
  return program;
}

absl::Status CompiledProgram::connect_leaves(const GraphData& graph, const std::vector<bool>& needed) {
  std::unordered_map<std::string, int> externals;
  const std::vector<TensorInfo>& tensors = runner_->operations().tensors;
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    if (tensors[tensor].role == TensorRole::kExternal) externals[tensors[tensor].name] = tensor;
  }

  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    // A leaf that no operation reads has no tensor.
    const int tensor = externals.contains(node.name) ? externals[node.name] : -1;
    if (node.kind == NodeKind::kInput) {
      bindings_.declare(node.name, node.type, needed[index], tensor);
      if (needed[index] && !node.name.starts_with(kReservedPrefix)) inputs_.push_back({node.name, node.type});
    } else if (tensor >= 0 && (node.kind == NodeKind::kParameter || node.kind == NodeKind::kState)) {
      LZ_RETURN_IF_ERROR(connect_parameter(graph, index, tensor));
    }
    if (node.imported.input) LZ_RETURN_IF_ERROR(declare_optional_input(graph, index, tensor));
  }

  const auto key = externals.find(kRandomKeyName);
  return key == externals.end() ? absl::OkStatus() : declare_random_key(key->second);
}

absl::Status CompiledProgram::connect_parameter(const GraphData& graph, int index, int tensor) {
  const Node& node = graph.nodes[index];
  const ParameterStore& store = ParameterStore::of(node.kind == NodeKind::kState ? state_ : parameters_);
  LZ_ASSIGN_OR_RETURN(const Buffer buffer, store.find(node.name));
  if (buffer.type() != node.type) {
    return invalid("parameter %s is %s in the graph but %s in the shared parameters", quote(node.name),
                   node.type.to_string(), buffer.type().to_string());
  }

  runner_->bind(tensor, {buffer.memory()});
  if (derived_) derived_->runner().bind(tensor, {buffer.memory()});
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_optional_input(const GraphData& graph, int index, int tensor) {
  const Node& node = graph.nodes[index];
  LZ_ASSIGN_OR_RETURN(const Buffer parameter, ParameterStore::of(parameters_).find(node.name));
  InputBindings::Default fallback = {parameter};
  fallback.is_trained = std::ranges::count(graph.updates, index, &GraphData::Update::state) > 0;
  if (node.imported.is_folded) {
    LZ_ASSIGN_OR_RETURN(fallback.folded, parameters_.get(node.name));
  }

  const NamedType input = {imported_name(node), {*node.imported.input, node.type.shape}};
  bindings_.declare_optional(input.name, input.type, tensor, std::move(fallback));
  optional_inputs_.push_back(input);
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_random_key(int tensor) {
  const TensorType& type = runner_->operations().tensors[tensor].type;
  bindings_.declare(kRandomKeyName, type, /*required=*/true, tensor);
  LZ_ASSIGN_OR_RETURN(random_key_, Array::zeros(type.dtype, type.shape));
  return bindings_.bind(kRandomKeyName, *random_key_);
}

std::vector<NamedType> CompiledProgram::inputs_in(const Arrays& data) const {
  std::vector<NamedType> found = inputs_;
  for (const NamedType& input : optional_inputs_) {
    if (data.contains(input.name)) found.push_back(input);
  }
  return found;
}

absl::Status CompiledProgram::check_batch(int64_t batch) const {
  for (const OperationList::Step& step : runner_->operations().steps)
    LZ_RETURN_IF_ERROR(step.operation->check_batch(batch));
  return absl::OkStatus();
}

/// Derived and packed weights are kept while the version stays the same. Values that are bound in place of a default
/// may change between any two runs, so each such run gets a version of its own, from a range that the store never uses.
uint64_t CompiledProgram::next_weights_version() {
  constexpr uint64_t kFirstPrivateVersion = uint64_t{1} << 62;
  if (bindings_.replaces_defaults()) return kFirstPrivateVersion + ++runs_without_defaults_;
  return ParameterStore::of(parameters_).version();
}

absl::Status CompiledProgram::launch(int64_t begin, int64_t end) {
  ParameterStore& store = ParameterStore::of(parameters_);
  last_batch_.reset();
  LZ_RETURN_IF_ERROR(bindings_.feed(*runner_, begin, end, derived_ ? &derived_->runner() : nullptr));

  // Other programs may read the parameters while this one computes, but not while it commits.
  const int64_t batch = end - begin;
  {
    const auto lock = store.lock_for_reading();
    const uint64_t version = next_weights_version();
    if (derived_) LZ_RETURN_IF_ERROR(derived_->refresh(version, *runner_));
    LZ_RETURN_IF_ERROR(runner_->compute(batch, version));
  }
  if (!runner_->operations().updates.empty()) {
    const auto lock = store.lock_for_writing();
    LZ_RETURN_IF_ERROR(runner_->commit());
  }

  last_batch_ = batch;
  return absl::OkStatus();
}

absl::Status CompiledProgram::wait() {
  absl::Status status = runner_->wait();
  if (!status.ok()) last_batch_.reset();
  return status;
}

absl::StatusOr<CompiledProgram::Result> CompiledProgram::find_result(std::string_view output) const {
  const auto found = output_tensors_.find(output);
  if (found == output_tensors_.end())
    return error(absl::StatusCode::kNotFound, "%s is not among the outputs that were compiled", quote(output));
  if (!last_batch_)
    return error(absl::StatusCode::kFailedPrecondition, "%s cannot be read before a successful run", quote(output));

  const TensorType& type = runner_->operations().tensors[found->second].type;
  return Result{found->second, {type.dtype, type.shape.at_batch(*last_batch_)}};
}

absl::Status CompiledProgram::read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes) {
  LZ_ASSIGN_OR_RETURN(const Result result, find_result(output));
  const absl::StatusOr<int64_t> fits = count_samples(result.type, dtype, std::ssize(bytes) / size_of(dtype));
  if (!fits.ok()) return within("output " + quote(output), fits.status());

  LZ_RETURN_IF_ERROR(runner_->queue().download(bytes, runner_->address_of(result.tensor)));
  return wait();
}

std::string CompiledProgram::list(std::string (*list_part)(const Runner&)) const {
  if (tail_) return "before the cut:\n" + list_part(*runner_) + "after the cut:\n" + list_part(tail_->runner());
  if (!derived_) return list_part(*runner_);
  return join_with_derivation(list_part(derived_->runner()), list_part(*runner_));
}

}  // namespace lazuli
