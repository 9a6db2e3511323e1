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
namespace {

/// The kind of the leaf behind an external tensor. What the compiler has added counts as an input.
NodeKind kind_of(const TensorInfo& external, const GraphData& graph) {
  const auto found = graph.named.find(external.name);
  return found == graph.named.end() ? NodeKind::kInput : graph.nodes[found->second].kind;
}

}  // namespace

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

Derivation split_derived_weights(OperationList& operations, const GraphData& graph, const CompileOptions& options) {
  if (options.training || !options.optimize) return {};
  return Derivation::split_from(operations, [&](const TensorInfo& leaf) { return kind_of(leaf, graph) == NodeKind::kParameter; });
}

std::string join_with_derivation(const std::string& derivation, const std::string& each_run) {
  return "when the parameters have changed:\n" + derivation + "in each run:\n" + each_run;
}

absl::StatusOr<Program> CompiledProgram::compile(const Graph& graph, const Parameters& parameters,
                                                 const CompileOptions& options, TailCutter cut_tail) {
  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options));
  const GraphData& data = GraphData::of(graph);
  const Device& device = parameters.device();
  if (options.precision != DType::kF32 && options.precision != DType::kBf16)
    return invalid("the precision must be f32 or bf16, not %s", name_of(options.precision));

  LZ_ASSIGN_OR_RETURN(const Parameters state, ParameterStore::create(graph, NodeKind::kState, device, /*seed=*/0));
  std::unique_ptr<CompiledProgram> compiled(new CompiledProgram(graph, outputs, parameters, state, options));
  compiled->cut_tail_ = std::move(cut_tail);
  LZ_ASSIGN_OR_RETURN(compiled->queue_, device.backend()->make_queue());
  LZ_RETURN_IF_ERROR(compiled->declare_inputs(data, data.ancestors(roots_of(data, outputs))));
  LZ_RETURN_IF_ERROR(compiled->declare_random_key());
  LZ_RETURN_IF_ERROR(compiled->dims().empty() ? compiled->select({}) : compiled->compile_on_trial());

  Program program(std::move(compiled));
  program.set_random_key({});
  return program;
}

CompiledProgram::CompiledProgram(const Graph& graph, const std::vector<int>& outputs, const Parameters& parameters, Parameters state, CompileOptions options)
    : parameters_(parameters),
      state_(std::move(state)),
      options_(std::move(options)),
      specializer_({graph, roots_of(GraphData::of(graph), outputs)}),
      bindings_(parameters.device()),
      output_count_(outputs.size()) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node& node = GraphData::of(graph).nodes[outputs[i]];
    if (output_places_.emplace(node.name, i).second) outputs_.push_back({node.name, node.type});
  }
  for (const TensorRef& parameter : graph.parameters()) parameter_numbers_[parameter.name()] = next_weights_number_++;
}

absl::Status CompiledProgram::declare_inputs(const GraphData& graph, std::vector<bool> needed) {
  // An input may be needed only for the size that it gives a free dimension.
  for (const Dim name : specializer_.all_dims()) {
    std::vector<int> sources;
    for (int index = 0; index < graph.size(); ++index) {
      const Node& node = graph.nodes[index];
      if (node.kind == NodeKind::kInput && std::ranges::count(node.type.shape.sizes(), name.size()) > 0) sources.push_back(index);
    }
    if (std::ranges::none_of(sources, [&](int input) -> bool { return needed[input]; })) needed[sources.at(0)] = true;
  }

  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.kind == NodeKind::kInput) {
      bindings_.declare(node.name, node.type, needed[index]);
      if (needed[index] && !node.name.starts_with(kReservedPrefix)) inputs_.push_back({node.name, node.type});
    }
    if (node.imported.input) LZ_RETURN_IF_ERROR(declare_optional_input(graph, index, needed[index]));
  }
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_optional_input(const GraphData& graph, int index, bool is_needed) {
  const Node& node = graph.nodes[index];
  LZ_ASSIGN_OR_RETURN(const Buffer parameter, ParameterStore::of(parameters_).find(node.name));

  InputBindings::Default fallback = {.parameter = parameter, .parameter_name = node.name, .is_read = is_needed};
  fallback.is_trained = std::ranges::count(graph.updates, index, &GraphData::Update::state) > 0;
  if (node.imported.is_folded) {
    LZ_ASSIGN_OR_RETURN(fallback.folded, parameters_.get(node.name));
  }

  const NamedType input = {imported_name(node), {*node.imported.input, node.type.shape}};
  bindings_.declare_optional(input.name, input.type, std::move(fallback));
  optional_inputs_.push_back(input);
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_random_key() {
  LZ_ASSIGN_OR_RETURN(random_key_, Array::zeros(DType::kI32, {2}));
  bindings_.declare(kRandomKeyName, random_key_.type(), /*required=*/options_.training);
  return bindings_.bind(kRandomKeyName, random_key_);
}

absl::Status CompiledProgram::compile_on_trial() {
  // The shape rules may refuse a size as too small for a window, or as too large for a table of positions.
  for (const int64_t size : {32, 8, 1, 256, 960, 16000}) {
    sizes_.assign(dims().size(), size);
    const absl::StatusOr<Computation> sized = specializer_.specialize(sizes_);
    if (!sized.ok()) continue;

    // Any other error, such as a type that the device lacks, would come at all sizes.
    const absl::Status status = compile_for(sizes_, *sized);
    if (absl::IsResourceExhausted(status)) continue;
    LZ_RETURN_IF_ERROR(status);

    // The defaults of optional inputs have no address before the first run.
    if (options_.training || !optional_inputs_.empty()) return absl::OkStatus();
    const auto lock = ParameterStore::of(parameters_).lock_for_reading();
    const uint64_t version = next_weights_version();
    return refresh_derived_weights(version).ok() ? current_->runner->prepare(version) : absl::OkStatus();
  }
  return absl::OkStatus();
}

absl::Status CompiledProgram::select(std::span<const int64_t> sizes) {
  if (current_ != nullptr && std::ranges::equal(current_->sizes, sizes)) return absl::OkStatus();

  // The next program takes over the memory, and a fault of this one would otherwise never be seen.
  last_batch_.reset();
  if (current_ != nullptr) LZ_RETURN_IF_ERROR(current_->runner->wait());
  if (SizedProgram* const known = cache_.find(sizes)) {
    current_ = known;
    return absl::OkStatus();
  }

  const absl::StatusOr<Computation> sized = specializer_.specialize(sizes);
  const absl::Status status = sized.ok() ? compile_for(sizes, *sized) : sized.status();
  return status.ok() || sizes.empty() ? status : within(specializer_.sizes_text(sizes), status);
}

absl::Status CompiledProgram::compile_for(std::span<const int64_t> sizes, const Computation& sized) {
  const Device& device = parameters_.device();
  const GraphData& graph = GraphData::of(sized.graph);
  SizedProgram program = {.sizes = {sizes.begin(), sizes.end()}};

  // Run the graph passes, and lower the result to DeviceOperations.
  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(sized, output_count_, compile_mode(device, options_)));
  OperationList& operations = lowered.operations;
  operations.matmul_precision = options_.precision;
  operations.sizes_vary = !sizes.empty();
  program.output_tensors = std::move(lowered.roots);
  program.input_tensors = bindings_.find_tensors(operations.tensors);
  for (TensorInfo& tensor : operations.tensors) {
    const auto parameter = tensor.role == TensorRole::kExternal ? parameter_numbers_.find(tensor.name) : parameter_numbers_.end();
    if (parameter != parameter_numbers_.end()) tensor.weights_number = parameter->second;
  }

  // Split off what is computed before a run, and what is computed after it.
  if (Derivation derivation = split_derived_weights(operations, graph, options_); !derivation.results.empty()) {
    program.derived_tensors = derivation.results;
    LZ_ASSIGN_OR_RETURN(program.derived, share(std::move(derivation), graph));
    int number = program.derived->first_number;
    for (const int tensor : program.derived_tensors) operations.tensors[tensor].weights_number = number++;
  }
  if (cut_tail_ != nullptr) {
    LZ_ASSIGN_OR_RETURN(program.tail, cut_tail_(operations));
  }

  // Plan the rest, and have the back end compile it.
  LZ_ASSIGN_OR_RETURN(program.runner, Runner::create(device, std::move(operations), options_.optimize, workspace_));
  if (program.tail) program.tail->attach(*program.runner);
  LZ_RETURN_IF_ERROR(connect_parameters(*program.runner, graph));
  current_ = &cache_.add(std::move(program));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<SharedDerivation>> CompiledProgram::share(Derivation derivation, const GraphData& graph) {
  const SharedDerivation* tried = nullptr;
  for (const SizedProgram& other : cache_.programs()) {
    if (other.derived == nullptr || std::exchange(tried, other.derived.get()) == other.derived.get()) continue;
    if (other.derived->weights->computes(derivation)) return other.derived;
  }

  auto shared = std::make_shared<SharedDerivation>();
  shared->input_tensors = bindings_.find_tensors(derivation.operations.tensors);
  shared->first_number = std::exchange(next_weights_number_, next_weights_number_ + static_cast<int>(derivation.results.size()));
  LZ_ASSIGN_OR_RETURN(shared->weights, DerivedWeights::create(std::move(derivation), parameters_.device()));
  LZ_RETURN_IF_ERROR(connect_parameters(shared->weights->runner(), graph));
  return shared;
}

absl::Status CompiledProgram::connect_parameters(Runner& runner, const GraphData& graph) const {
  const std::vector<TensorInfo>& tensors = runner.operations().tensors;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    const TensorInfo& tensor = tensors[index];
    const NodeKind kind = tensor.role == TensorRole::kExternal ? kind_of(tensor, graph) : NodeKind::kOperation;
    if (kind != NodeKind::kParameter && kind != NodeKind::kState) continue;

    LZ_ASSIGN_OR_RETURN(const Buffer buffer, ParameterStore::of(kind == NodeKind::kState ? state_ : parameters_).find(tensor.name));
    if (buffer.type() != tensor.type) {
      return invalid("parameter %s is %s in the graph but %s in the shared parameters", quote(tensor.name),
                     tensor.type.to_string(), buffer.type().to_string());
    }
    runner.bind(index, {buffer.memory()});
  }
  return absl::OkStatus();
}

std::vector<NamedType> CompiledProgram::inputs_in(const Arrays& data) const {
  std::vector<NamedType> found = inputs_;
  for (const NamedType& input : optional_inputs_) {
    if (data.contains(input.name)) found.push_back(input);
  }
  return found;
}

absl::Status CompiledProgram::check_batch(int64_t batch) const {
  if (!dims().empty()) return absl::OkStatus();  // It depends on the other sizes.
  for (const OperationList::Step& step : current_->runner->operations().steps)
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

absl::Status CompiledProgram::feed(int64_t begin, int64_t end) {
  last_batch_.reset();
  LZ_ASSIGN_OR_RETURN(const CommonSizes* const bound, bindings_.sizes());
  const int64_t samples = bound->size_of(kBatch).value_or(0);
  if (begin < 0 || begin > end || end > samples)
    return invalid("the samples from %d up to %d are not among the %d that are bound", begin, end, samples);

  sizes_.clear();
  for (const Dim name : dims()) sizes_.push_back(name == kBatch ? end - begin : bound->size_of(name).value_or(0));
  LZ_RETURN_IF_ERROR(select(sizes_));

  LZ_RETURN_IF_ERROR(bindings_.feed(current_->input_tensors, begin, end, *queue_));
  bindings_.point_at_inputs(*current_->runner, current_->input_tensors, end - begin);
  if (const auto& derived = current_->derived) bindings_.point_at_inputs(derived->weights->runner(), derived->input_tensors, 0);
  return absl::OkStatus();
}

absl::Status CompiledProgram::refresh_derived_weights(uint64_t version) {
  if (current_->derived == nullptr) return absl::OkStatus();
  DerivedWeights& derived = *current_->derived->weights;
  LZ_RETURN_IF_ERROR(derived.refresh(version));
  for (size_t i = 0; i < current_->derived_tensors.size(); ++i) current_->runner->bind(current_->derived_tensors[i], derived.address_of(i));
  return absl::OkStatus();
}

absl::Status CompiledProgram::launch(int64_t begin, int64_t end) {
  LZ_RETURN_IF_ERROR(feed(begin, end));
  ParameterStore& store = ParameterStore::of(parameters_);
  Runner& runner = *current_->runner;

  // Other programs may read the parameters while this one computes, but not while it commits.
  const int64_t batch = end - begin;
  {
    const auto lock = store.lock_for_reading();
    const uint64_t version = next_weights_version();
    LZ_RETURN_IF_ERROR(refresh_derived_weights(version));
    LZ_RETURN_IF_ERROR(runner.compute(batch, version));
  }
  if (!runner.operations().updates.empty()) {
    const auto lock = store.lock_for_writing();
    LZ_RETURN_IF_ERROR(runner.commit());
  }

  last_batch_ = batch;
  return absl::OkStatus();
}

absl::Status CompiledProgram::wait() {
  absl::Status status = current_ != nullptr ? current_->runner->wait() : absl::OkStatus();
  if (!status.ok()) last_batch_.reset();
  return status;
}

absl::StatusOr<CompiledProgram::Result> CompiledProgram::find_result(std::string_view output) const {
  const auto found = output_places_.find(output);
  if (found == output_places_.end())
    return error(absl::StatusCode::kNotFound, "%s is not among the outputs that were compiled", quote(output));
  if (!last_batch_)
    return error(absl::StatusCode::kFailedPrecondition, "%s cannot be read before a successful run", quote(output));

  const int tensor = current_->output_tensors[found->second];
  const TensorType& type = current_->runner->operations().tensors[tensor].type;
  return Result{tensor, {type.dtype, type.shape.at_batch(*last_batch_)}};
}

absl::Status CompiledProgram::read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes) {
  LZ_ASSIGN_OR_RETURN(const Result result, find_result(output));
  const DType own = result.type.dtype;
  const auto in_output = [&](const absl::Status& status) { return status.ok() ? status : within("output " + quote(output), status); };
  LZ_RETURN_IF_ERROR(in_output(count_samples(result.type, converts_implicitly(own, dtype) ? own : dtype, std::ssize(bytes) / size_of(dtype)).status()));

  if (own != dtype) unconverted_.resize(result.type.bytes());
  Runner& runner = *current_->runner;
  LZ_RETURN_IF_ERROR(runner.queue().download(own == dtype ? bytes : unconverted_, runner.address_of(result.tensor)));
  LZ_RETURN_IF_ERROR(wait());
  return own == dtype ? absl::OkStatus() : in_output(convert_values(unconverted_.data(), result.type, bytes.data(), dtype));
}

std::string CompiledProgram::list(std::string (*list_part)(const Runner&)) const {
  if (current_ == nullptr) return "";
  const std::string each_run = list_part(*current_->runner);
  if (current_->tail) return "before the cut:\n" + each_run + "after the cut:\n" + list_part(current_->tail->runner());
  return current_->derived ? join_with_derivation(list_part(current_->derived->weights->runner()), each_run) : each_run;
}

}  // namespace lazuli
