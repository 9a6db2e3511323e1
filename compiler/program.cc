#include "lazuli/compiler/program.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "lazuli/base/random.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/derived_weights.h"
#include "lazuli/compiler/input_bindings.h"
#include "lazuli/compiler/joint_update.h"
#include "lazuli/compiler/memory_count.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/runtime/runner.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

absl::StatusOr<std::vector<int>> find_outputs(const Graph& graph, const CompileOptions& options) {
  if (!options.outputs) return GraphData::of(graph).outputs;
  std::vector<int> nodes;
  for (const std::string& name : *options.outputs) {
    nodes.push_back(GraphData::node_of(graph.find(name)));
    if (nodes.back() == kNoNode) return error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(name));
  }
  return nodes;
}

}  // namespace

struct Program::Compiled {
  Parameters parameters;
  Parameters state;
  InputBindings bindings;
  std::unique_ptr<Runner> runner;
  std::optional<DerivedWeights> derived;
  std::unique_ptr<JointUpdate> joint;

  std::vector<NamedType> inputs;
  std::vector<NamedType> optional_inputs;
  std::vector<NamedType> outputs;
  std::map<std::string, int, std::less<>> output_tensors;
  /// Of the last launch, unless that failed.
  std::optional<int64_t> batch;
  std::optional<Array> random_key;
  uint64_t runs_without_defaults = 0;

  absl::Status declare_optional_input(const GraphData& graph, int index, int tensor) {
    const Node& node = graph.nodes[index];
    LZ_ASSIGN_OR_RETURN(const Buffer parameter, ParameterStore::of(parameters).find(node.name));
    InputBindings::Default fallback = {parameter};
    fallback.is_trained = std::ranges::count(graph.updates, index, &GraphData::Update::state) > 0;
    if (node.imported.is_folded) {
      LZ_ASSIGN_OR_RETURN(fallback.folded, parameters.get(node.name));
    }
    const NamedType input = {imported_name(node), {*node.imported.input, node.type.shape}};
    bindings.declare_optional(input.name, input.type, tensor, std::move(fallback));
    optional_inputs.push_back(input);
    return absl::OkStatus();
  }

  /// What is computed from weights is kept while this stays the same. Values that replace a default may change between
  /// any two runs, so each such run has a version of its own, which the store never reaches.
  uint64_t weights_version(const ParameterStore& store) {
    return bindings.replaces_defaults() ? (uint64_t{1} << 62) + ++runs_without_defaults : store.version();
  }

  /// Connects the graph's leaves to the runner's external tensors. `needed` says which nodes the results depend on.
  absl::Status connect_leaves(const GraphData& graph, const std::vector<bool>& needed) {
    std::unordered_map<std::string, int> externals;
    const std::vector<TensorInfo>& tensors = runner->operations().tensors;
    for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
      if (tensors[tensor].role == TensorRole::kExternal) externals[tensors[tensor].name] = tensor;
    }
    for (int index = 0; index < graph.size(); ++index) {
      const Node& node = graph.nodes[index];
      const int tensor = externals.contains(node.name) ? externals[node.name] : -1;
      if (node.kind == NodeKind::kInput) {
        bindings.declare(node.name, node.type, needed[index], tensor);
        if (needed[index] && !node.name.starts_with(kReservedPrefix)) inputs.push_back({node.name, node.type});
      } else if (tensor >= 0 && (node.kind == NodeKind::kParameter || node.kind == NodeKind::kState)) {
        const ParameterStore& store = ParameterStore::of(node.kind == NodeKind::kState ? state : parameters);
        LZ_ASSIGN_OR_RETURN(const Buffer buffer, store.find(node.name));
        if (buffer.type() != node.type) {
          return invalid("parameter %s is %s in the graph but %s in the shared parameters", quote(node.name),
                         node.type.to_string(), buffer.type().to_string());
        }
        runner->bind(tensor, {buffer.memory()});
        if (derived) derived->runner().bind(tensor, {buffer.memory()});
      }
      if (node.imported.input) LZ_RETURN_IF_ERROR(declare_optional_input(graph, index, tensor));
    }
    const auto key = externals.find(kRandomKeyName);
    if (key == externals.end()) return absl::OkStatus();
    const TensorType& type = tensors[key->second].type;
    bindings.declare(kRandomKeyName, type, /*required=*/true, key->second);
    LZ_ASSIGN_OR_RETURN(random_key, Array::zeros(type.dtype, type.shape));
    return bindings.bind(kRandomKeyName, *random_key);
  }

  std::string list(std::string (*part)(const Runner&)) const {
    if (joint) return "on each rank's share:\n" + part(*runner) + "on the sums:\n" + part(joint->runner());
    if (!derived) return part(*runner);
    return "when the parameters have changed:\n" + part(derived->runner()) + "in each run:\n" + part(*runner);
  }

  /// The tensor of an output, and its type in the last run.
  absl::StatusOr<std::pair<int, TensorType>> find_result(std::string_view name) const {
    const auto found = output_tensors.find(name);
    if (found == output_tensors.end()) {
      return error(absl::StatusCode::kNotFound, "%s is not among the outputs that were compiled", quote(name));
    }
    if (!batch)
      return error(absl::StatusCode::kFailedPrecondition, "%s cannot be read before a successful run", quote(name));
    const TensorType& type = runner->operations().tensors[found->second].type;
    return std::pair(found->second, TensorType{type.dtype, type.shape.at_batch(*batch)});
  }
};

Program::Program(std::unique_ptr<Compiled> compiled) : compiled_(std::move(compiled)) {}
Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

absl::StatusOr<Program> Program::compile(const Graph& graph, const Device& device, const CompileOptions& options) {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  return compile(graph, parameters, options);
}

absl::StatusOr<Program> Program::compile(const Graph& graph, const Parameters& parameters,
                                         const CompileOptions& options) {
  LZ_RETURN_IF_ERROR(graph.status());
  const GraphData& data = GraphData::of(graph);
  const Device& device = parameters.device();
  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options));
  if (outputs.empty()) return invalid("there is nothing to compute: the graph has no outputs");

  const CompileMode mode = {options.training, options.optimize, device.backend()->info().limits};
  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(graph, outputs, mode));
  std::optional<DerivedWeights> derived;
  if (options.optimize && !options.training) {
    const auto is_parameter = [&](const TensorInfo& leaf) {
      return data.nodes[data.named.at(leaf.name)].kind == NodeKind::kParameter;
    };
    LZ_ASSIGN_OR_RETURN(derived, DerivedWeights::split_from(lowered.operations, device, is_parameter));
  }
  std::unique_ptr<JointUpdate> joint;
  if (data.group.size() > 1) {
    LZ_ASSIGN_OR_RETURN(joint, JointUpdate::split_from(lowered.operations, parameters, data.group, options.optimize));
  }
  LZ_ASSIGN_OR_RETURN(auto runner, Runner::create(device, std::move(lowered.operations), options.optimize));
  if (joint) joint->attach(*runner);
  LZ_ASSIGN_OR_RETURN(const Parameters state, ParameterStore::create(graph, NodeKind::kState, device, 0));
  auto compiled = std::make_unique<Compiled>(
      Compiled{parameters, state, InputBindings(device), std::move(runner), std::move(derived), std::move(joint)});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node& node = data.nodes[outputs[i]];
    if (compiled->output_tensors.emplace(node.name, lowered.roots[i]).second)
      compiled->outputs.push_back({node.name, node.type});
  }
  LZ_RETURN_IF_ERROR(compiled->connect_leaves(data, data.ancestors(roots_of(data, outputs))));
  Program program(std::move(compiled));
  program.set_random_key({});
  return program;
}

JointUpdate& JointUpdate::of(Program& program) { return *program.compiled_->joint; }

absl::Status JointUpdate::feed_only(Program& program) {
  return program.compiled_->bindings.feed(*program.compiled_->runner, 0, 0);
}

const std::vector<NamedType>& Program::inputs() const { return compiled_->inputs; }
const std::vector<NamedType>& Program::outputs() const { return compiled_->outputs; }
const Parameters& Program::parameters() const { return compiled_->parameters; }
const Parameters& Program::state() const { return compiled_->state; }

absl::Status Program::bind(std::string_view input, std::span<const float> values) {
  return compiled_->bindings.bind(input, DType::kF32, std::as_bytes(values));
}

absl::Status Program::bind(std::string_view input, std::span<const double> values) {
  return compiled_->bindings.bind(input, DType::kF64, std::as_bytes(values));
}

absl::Status Program::bind(std::string_view input, std::span<const int32_t> values) {
  return compiled_->bindings.bind(input, DType::kI32, std::as_bytes(values));
}

absl::Status Program::bind(std::string_view input, const Array& values) {
  return compiled_->bindings.bind(input, values);
}
absl::Status Program::bind(std::string_view input, const Buffer& values) {
  return compiled_->bindings.bind(input, values);
}

std::vector<NamedType> Program::inputs_in(const Arrays& data) const {
  std::vector<NamedType> found = inputs();
  for (const NamedType& input : compiled_->optional_inputs) {
    if (data.contains(input.name)) found.push_back(input);
  }
  return found;
}

void Program::use_defaults() { compiled_->bindings.use_defaults(); }

absl::Status Program::bind(const Arrays& data) {
  use_defaults();
  for (const NamedType& input : compiled_->optional_inputs) {
    if (const auto found = data.find(input.name); found != data.end())
      LZ_RETURN_IF_ERROR(bind(input.name, found->second));
  }
  for (const NamedType& input : inputs()) {
    const auto found = data.find(input.name);
    if (found == data.end()) return error(absl::StatusCode::kNotFound, "the data has no input %s", quote(input.name));
    LZ_RETURN_IF_ERROR(bind(input.name, found->second));
  }
  return absl::OkStatus();
}

absl::Status Program::upload(std::string_view input) {
  return compiled_->bindings.upload(input, compiled_->runner->queue());
}

absl::Status Program::check_batch(int64_t batch) const {
  for (const OperationList::Step& step : compiled_->runner->operations().steps)
    LZ_RETURN_IF_ERROR(step.operation->check_batch(batch));
  return absl::OkStatus();
}

void Program::set_random_key(const RandomKey& key) {
  if (!compiled_->random_key) return;
  const std::span<int32_t> words = compiled_->random_key->values<int32_t>();
  words[0] = static_cast<int32_t>(Random(key.seed, {reinterpret_cast<const char*>(&key.step), sizeof key.step}).bits());
  words[1] = static_cast<int32_t>(key.first_sample);
}

absl::Status Program::run() {
  LZ_RETURN_IF_ERROR(launch());
  return wait();
}

absl::StatusOr<int64_t> Program::bound_samples() const { return compiled_->bindings.samples(); }

absl::Status Program::launch() { return launch(0, bound_samples().value_or(0)); }

absl::Status Program::launch(int64_t begin, int64_t end) {
  Runner& runner = *compiled_->runner;
  ParameterStore& store = ParameterStore::of(compiled_->parameters);
  compiled_->batch.reset();
  Runner* const derived = compiled_->derived ? &compiled_->derived->runner() : nullptr;
  LZ_RETURN_IF_ERROR(compiled_->bindings.feed(runner, begin, end, derived));
  const int64_t batch = end - begin;
  {
    const auto lock = store.lock_for_reading();
    const uint64_t version = compiled_->weights_version(store);
    if (compiled_->derived) LZ_RETURN_IF_ERROR(compiled_->derived->refresh(version, runner));
    LZ_RETURN_IF_ERROR(runner.compute(batch, version));
  }
  if (!runner.operations().updates.empty()) {
    const auto lock = store.lock_for_writing();
    LZ_RETURN_IF_ERROR(runner.commit());
  }
  compiled_->batch = batch;
  return absl::OkStatus();
}

absl::Status Program::wait() {
  absl::Status status = compiled_->runner->wait();
  if (!status.ok()) compiled_->batch.reset();
  return status;
}

absl::StatusOr<Array> Program::read(std::string_view output) {
  LZ_ASSIGN_OR_RETURN(const auto result, compiled_->find_result(output));
  LZ_ASSIGN_OR_RETURN(Array values, Array::zeros(result.second.dtype, result.second.shape));
  LZ_RETURN_IF_ERROR(read_bytes(output, values.dtype(), values.bytes()));
  return values;
}

absl::Status Program::read(std::string_view output, std::span<float> values) {
  return read_bytes(output, DType::kF32, std::as_writable_bytes(values));
}

absl::Status Program::read(std::string_view output, std::span<double> values) {
  return read_bytes(output, DType::kF64, std::as_writable_bytes(values));
}

absl::Status Program::read(std::string_view output, std::span<int32_t> values) {
  return read_bytes(output, DType::kI32, std::as_writable_bytes(values));
}

absl::Status Program::read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes) {
  LZ_ASSIGN_OR_RETURN(const auto result, compiled_->find_result(output));
  if (const auto fits = count_samples(result.second, dtype, std::ssize(bytes) / size_of(dtype)); !fits.ok()) {
    return within("output " + quote(output), fits.status());
  }
  LZ_RETURN_IF_ERROR(compiled_->runner->queue().download(bytes, compiled_->runner->address_of(result.first)));
  return wait();
}

std::string Program::list_operations() const {
  return compiled_->list([](const Runner& runner) { return runner.operations().to_string(); });
}

std::string Program::list_kernels() const {
  return compiled_->list([](const Runner& runner) { return describe(runner.plan(), runner.operations()); });
}

double Program::arena_bytes(int64_t batch) const {
  const Plan& plan = compiled_->runner->plan();
  const int64_t derived_bytes = compiled_->derived ? compiled_->derived->runner().plan().fixed_bytes : 0;
  return static_cast<double>(plan.fixed_bytes + derived_bytes) +
         static_cast<double>(plan.bytes_per_sample) * static_cast<double>(batch);
}

MemoryUse Program::memory_use(int64_t batch) const {
  MemoryCount count(parameters().device(), batch);
  count.add_parameters(parameters(), state());
  count.add_runner(*compiled_->runner);
  if (compiled_->joint) count.add_runner(compiled_->joint->runner());
  if (compiled_->derived) count.add_derived_weights(compiled_->derived->runner());
  for (const NamedType& input : inputs()) count.add_input(input.type);
  return count.use();
}

}  // namespace lazuli
