#include "lazuli/compiler/compiled_program.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lazuli/base/random.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/compiler/state_layout.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/nn/composites.h"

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

absl::StatusOr<Program> CompiledProgram::compile(const Graph& graph, const Parameters& parameters,
                                                 const CompileOptions& options, TailCutter cut_tail) {
  LZ_ASSIGN_OR_RETURN(const std::vector<int> outputs, find_outputs(graph, options));
  const GraphData& data = GraphData::of(graph);
  const Device& device = parameters.device();
  if (options.precision != DType::kF32 && options.precision != DType::kBf16)
    return invalid("the precision must be f32 or bf16, not %s", name_of(options.precision));

  LZ_ASSIGN_OR_RETURN(const Parameters state, ParameterStore::create(graph, NodeKind::kState, device, /*seed=*/0));
  std::unique_ptr<CompiledProgram> compiled(
      new CompiledProgram(graph, outputs, {parameters, state, options, std::move(cut_tail)}));
  const Computation source = {graph, roots_of(data, outputs)};
  LZ_ASSIGN_OR_RETURN(compiled->queue_, device.backend()->make_queue());
  const bool keeps_state = !data.kept.empty() && !options.training && data.updates.empty();
  Computation needed = source;
  for (const auto& [input, next] : keeps_state ? data.kept : std::vector<GraphData::Update>())
    needed.roots.push_back(next);
  LZ_RETURN_IF_ERROR(compiled->declare_inputs(needed));
  LZ_RETURN_IF_ERROR(compiled->declare_random_key(data));

  StatefulComputation stateful = {data.kept.empty() || keeps_state ? source : without_state(source)};
  if (keeps_state) {
    LZ_ASSIGN_OR_RETURN(stateful, lay_out_state(source, options.optimize));
  }
  compiled->segments_ =
      std::make_unique<SegmentSequence>(stateful, outputs.size(), compiled->bindings_, compiled->shared_);
  LZ_RETURN_IF_ERROR(compiled->segments_->compile_on_trial());
  LZ_RETURN_IF_ERROR(compiled->prepare());

  return Program(std::move(compiled));
}

CompiledProgram::CompiledProgram(const Graph& graph, const std::vector<int>& outputs, SharedBySegments shared)
    : shared_(std::move(shared)), bindings_(shared_.parameters.device()) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node& node = GraphData::of(graph).nodes[outputs[i]];
    if (output_places_.emplace(node.name, i).second) outputs_.push_back({node.name, node.type});
  }
  for (const TensorRef& parameter : graph.parameters())
    shared_.parameter_numbers[parameter.name()] = shared_.next_weights_number++;
}

absl::Status CompiledProgram::declare_inputs(const Computation& source) {
  const GraphData& graph = GraphData::of(source.graph);
  std::vector<bool> needed = graph.ancestors(source.roots);

  // An input may be needed only for the size that it gives a free dimension.
  Dims dims;
  for (int index = 0; index < graph.size(); ++index) {
    if (needed[index]) add_dims_to(dims, graph.nodes[index]);
  }
  const std::vector<TensorRef> inputs = source.graph.inputs();
  for (const Dim name : dims) {
    std::vector<int> sources;
    for (const TensorRef& input : inputs) {
      if (std::ranges::count(GraphData::node_behind(input).type.shape.sizes(), name.size()) > 0)
        sources.push_back(GraphData::node_of(input));
    }
    if (!sources.empty() && std::ranges::none_of(sources, [&](int input) -> bool { return needed[input]; }))
      needed[sources[0]] = true;
  }

  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.kind == NodeKind::kInput && graph.is_kept(index)) {
      bindings_.declare_state(node.name, node.type);
    } else if (node.kind == NodeKind::kInput) {
      bindings_.declare(node.name, node.type, needed[index]);
      if (needed[index] && !node.name.starts_with(kReservedPrefix)) inputs_.push_back({node.name, node.type});
    }
    if (node.imported.input) LZ_RETURN_IF_ERROR(declare_optional_input(graph, index, needed[index]));
  }
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_optional_input(const GraphData& graph, int index, bool is_needed) {
  const Node& node = graph.nodes[index];
  LZ_ASSIGN_OR_RETURN(const Buffer parameter, ParameterStore::of(shared_.parameters).find(node.name));

  LZ_RETURN_IF_ERROR(parameter.make_own());
  InputBindings::Default fallback = {.parameter = parameter, .parameter_name = node.name, .is_read = is_needed};
  fallback.is_trained = std::ranges::count(graph.updates, index, &GraphData::Update::state) > 0;
  if (node.imported.is_folded) {
    LZ_ASSIGN_OR_RETURN(fallback.folded, shared_.parameters.get(node.name));
  }

  const NamedType input = {imported_name(node), {*node.imported.input, node.type.shape}};
  bindings_.declare_optional(input.name, input.type, std::move(fallback));
  optional_inputs_.push_back(input);
  return absl::OkStatus();
}

absl::Status CompiledProgram::declare_random_key(const GraphData& graph) {
  const bool draws_in_inference = !shared_.options.training && std::ranges::any_of(graph.nodes, is_a<RandomTensor>);
  if (draws_in_inference) random_runs_ = 0;
  LZ_ASSIGN_OR_RETURN(random_key_, Array::zeros(DType::kI32, {2}));
  write_random_key({});
  bindings_.declare(kRandomKeyName, random_key_.type(), /*required=*/shared_.options.training || draws_in_inference);
  return bindings_.bind(kRandomKeyName, random_key_);
}

/// Kernels get two words: a hash of the seed and the step, and the index of the first sample.
void CompiledProgram::write_random_key(const RandomKey& key) {
  const std::string_view step_bytes(reinterpret_cast<const char*>(&key.step), sizeof key.step);
  const std::span<int32_t> words = random_key_.values<int32_t>();
  words[0] = static_cast<int32_t>(Random(key.seed, step_bytes).bits());
  words[1] = static_cast<int32_t>(key.first_sample);
}

absl::Status CompiledProgram::prepare() {
  // The defaults of optional inputs have no address before the first run.
  if (segments_->has_one_plan() || shared_.options.training || bindings_.has_defaults()) return absl::OkStatus();
  const auto lock = ParameterStore::of(shared_.parameters).lock_for_reading();
  LZ_RETURN_IF_ERROR(ParameterStore::of(shared_.parameters).check_files());
  return segments_->prepare(next_weights_version());
}

std::vector<NamedType> CompiledProgram::inputs_in(const Arrays& data) const {
  std::vector<NamedType> found = inputs_;
  for (const NamedType& input : optional_inputs_) {
    if (data.contains(input.name)) found.push_back(input);
  }
  return found;
}

absl::Status CompiledProgram::check_batch(int64_t batch) const {
  if (!segments_->has_one_plan()) return absl::OkStatus();  // It depends on the other sizes.
  for (const OperationList::Step& step : segments_->last()->runner->operations().steps)
    LZ_RETURN_IF_ERROR(step.operation->check_batch(batch));
  return absl::OkStatus();
}

/// Derived and packed weights are kept while the version stays the same. Values that are bound in place of a default
/// may change between any two runs, so each such run gets a version of its own, from a range that the store never uses.
uint64_t CompiledProgram::next_weights_version() {
  constexpr uint64_t kFirstPrivateVersion = uint64_t{1} << 62;
  if (bindings_.replaces_defaults()) return kFirstPrivateVersion + ++runs_without_defaults_;
  return ParameterStore::of(shared_.parameters).version();
}

absl::Status CompiledProgram::advance_state() {
  if (!has_next_state_) return absl::OkStatus();
  LZ_RETURN_IF_ERROR(wait());
  segments_->state()->advance_state();
  has_next_state_ = false;
  return absl::OkStatus();
}

absl::Status CompiledProgram::feed(int64_t begin, int64_t end) {
  has_run_ = false;
  LZ_RETURN_IF_ERROR(advance_state());
  if (random_runs_) write_random_key({.step = (*random_runs_)++});
  LZ_ASSIGN_OR_RETURN(const CommonSizes* bound, bindings_.sizes());
  const int64_t samples = bound->size_of(kBatch).value_or(0);
  if (begin < 0 || begin > end || end > samples)
    return invalid("the samples from %d up to %d are not among the %d that are bound", begin, end, samples);

  if (ValueStore* const state = segments_->state()) {
    bound = &(with_state_ = *bound);
    LZ_RETURN_IF_ERROR(state->add_state_sizes(with_state_, *queue_));
  }
  sizes_.clear();
  for (const Dim name : dims()) sizes_.push_back(name == kBatch ? end - begin : bound->size_of(name).value_or(0));
  if (!sizes_.empty()) LZ_RETURN_IF_ERROR(segments_->select(sizes_));
  return segments_->feed(begin, end, *queue_);
}

absl::Status CompiledProgram::launch(int64_t begin, int64_t end) {
  LZ_RETURN_IF_ERROR(feed(begin, end));
  ParameterStore& store = ParameterStore::of(shared_.parameters);
  LZ_RETURN_IF_ERROR(store.check_files());

  const auto compute = [&](bool also_commit) {
    absl::Status status = segments_->compute(next_weights_version(), *queue_, also_commit);
    // A fault of an earlier segment is the cause, and must not stay for the next run.
    if (!status.ok()) LZ_RETURN_IF_ERROR(segments_->wait());
    return status;
  };

  // Other programs may read the parameters while this one computes, but not while it commits. A device that joins the
  // two only enqueues them here.
  if (segments_->can_join_commit()) {
    const auto lock = store.lock_for_writing();
    LZ_RETURN_IF_ERROR(compute(/*also_commit=*/true));
  } else {
    {
      const auto lock = store.lock_for_reading();
      LZ_RETURN_IF_ERROR(compute(/*also_commit=*/false));
    }
    if (Runner& runner = *segments_->last()->runner; !runner.operations().updates.empty()) {
      const auto lock = store.lock_for_writing();
      LZ_RETURN_IF_ERROR(runner.commit());
    }
  }

  has_run_ = true;
  has_next_state_ = segments_->state() != nullptr;
  return absl::OkStatus();
}

absl::Status CompiledProgram::wait() {
  absl::Status status = segments_->wait();
  if (!status.ok()) has_run_ = has_next_state_ = false;
  return status;
}

absl::StatusOr<std::pair<Address, TensorType>> CompiledProgram::find_result(std::string_view output) const {
  const auto found = output_places_.find(output);
  if (found == output_places_.end())
    return error(absl::StatusCode::kNotFound, "%s is not among the outputs that were compiled", quote(output));
  if (!has_run_)
    return error(absl::StatusCode::kFailedPrecondition, "%s cannot be read before a successful run", quote(output));
  return segments_->result(found->second);
}

absl::Status CompiledProgram::read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes) {
  LZ_ASSIGN_OR_RETURN(const auto result, find_result(output));
  const auto& [address, type] = result;
  const DType own = type.dtype;
  const auto in_output = [&](const absl::Status& status) {
    return status.ok() ? status : within("output " + quote(output), status);
  };
  LZ_RETURN_IF_ERROR(in_output(
      count_samples(type, converts_implicitly(own, dtype) ? own : dtype, std::ssize(bytes) / size_of(dtype)).status()));

  if (own != dtype) unconverted_.resize(type.bytes());
  LZ_RETURN_IF_ERROR(segments_->last_queue().download(own == dtype ? bytes : unconverted_, address));
  LZ_RETURN_IF_ERROR(wait());
  return own == dtype ? absl::OkStatus() : in_output(convert_values(unconverted_.data(), type, bytes.data(), dtype));
}

}  // namespace lazuli
