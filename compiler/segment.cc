#include "lazuli/compiler/segment.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/compiler/pipeline.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// The kind of the leaf behind an external tensor. What the compiler has added counts as an input.
NodeKind kind_of(const TensorInfo& external, const GraphData& graph) {
  const auto found = graph.named.find(external.name);
  return found == graph.named.end() ? NodeKind::kInput : graph.nodes[found->second].kind;
}

/// Gives each output an external tensor of its own.
void make_external(OperationList& operations, std::vector<int>& outputs) {
  for (int& output : outputs) {
    if (operations.tensors[output].role == TensorRole::kExternal) {
      const int original = std::exchange(output, operations.add_tensor({.type = operations.tensors[output].type}));
      if (operations.tensors[output].type.shape.elements() > 0)
        operations.steps.push_back({.operation = std::make_shared<Copy>(), .inputs = {original}, .outputs = {output}});
    }
    operations.tensors[output].role = TensorRole::kExternal;
  }
}

}  // namespace

CompileMode compile_mode(const Device& device, const CompileOptions& options) {
  return {options.training, options.optimize, device.backend()->info().limits};
}

Derivation split_derived_weights(OperationList& operations, const GraphData& graph, const CompileMode& mode) {
  if (mode.training || !mode.optimize) return {};
  return Derivation::split_from(operations, mode.limits,
                                [&](const TensorInfo& leaf) { return kind_of(leaf, graph) == NodeKind::kParameter; });
}

std::string join_with_derivation(const std::string& derivation, const std::string& each_run) {
  return "when the parameters have changed:\n" + derivation + "in each run:\n" + each_run;
}

Segment::Segment(const SegmentGraph& graph, const Role& role, SharedBySegments& shared)
    : shared_(shared),
      role_(role),
      input_names_(graph.inputs),
      specializer_(graph.computation),
      cache_(role.share_of_cache) {}

absl::Status Segment::compile_on_trial() {
  if (specializer_.dims().empty()) return select({});

  // The shape rules may refuse a size as too small for a window, or as too large for a table of positions.
  for (const int64_t size : {32, 8, 1, 256, 960, 16000}) {
    const std::vector sizes(specializer_.dims().size(), size);
    const absl::StatusOr<Computation> sized = specializer_.specialize(sizes);
    if (!sized.ok()) continue;

    // Any other error, such as a type that the device lacks, would come at all sizes.
    absl::Status status = compile_for(sizes, *sized);
    if (!absl::IsResourceExhausted(status) && !absl::IsOutOfRange(status)) return status;
  }
  return absl::OkStatus();
}

absl::Status Segment::select(std::span<const int64_t> sizes) {
  if (current_ != nullptr && std::ranges::equal(current_->sizes, sizes)) return absl::OkStatus();

  // The next program takes over the memory, and a fault of this one would otherwise never be seen.
  if (current_ != nullptr) LZ_RETURN_IF_ERROR(current_->runner->wait());
  if (SizedProgram* const known = cache_.find(sizes)) {
    current_ = known;
    return absl::OkStatus();
  }

  const absl::StatusOr<Computation> sized = specializer_.specialize(sizes);
  const absl::Status status = sized.ok() ? compile_for(sizes, *sized) : sized.status();
  return status.ok() || sizes.empty() ? status : within(specializer_.sizes_text(sizes), status);
}

absl::Status Segment::refresh_weights(uint64_t version) {
  if (current_->derived == nullptr) return absl::OkStatus();
  DerivedWeights& derived = *current_->derived->weights;
  LZ_RETURN_IF_ERROR(derived.refresh(version));
  for (size_t i = 0; i < current_->derived_tensors.size(); ++i)
    current_->runner->bind(current_->derived_tensors[i], derived.address_of(i));
  return absl::OkStatus();
}

absl::Status Segment::compile_for(std::span<const int64_t> sizes, const Computation& sized) {
  const Device& device = shared_.parameters.device();
  const CompileOptions& options = shared_.options;
  const GraphData& graph = GraphData::of(sized.graph);
  SizedProgram program = {.sizes = {sizes.begin(), sizes.end()}};

  // Run the graph passes, and lower the result to DeviceOperations.
  LZ_ASSIGN_OR_RETURN(Lowered lowered, compile_graph(sized, role_.output_count, compile_mode(device, options)));
  OperationList& operations = lowered.operations;
  operations.matmul_precision = options.precision;
  operations.sizes_vary = !sizes.empty();
  program.output_tensors = std::move(lowered.roots);
  program.input_tensors = find_inputs(operations.tensors);
  for (TensorInfo& tensor : operations.tensors) {
    if (tensor.role != TensorRole::kExternal) continue;
    const auto parameter = shared_.parameter_numbers.find(tensor.name);
    if (parameter != shared_.parameter_numbers.end()) tensor.weights_number = parameter->second;
  }

  // Split off what is computed before a run, and what is computed after it.
  if (Derivation derivation = split_derived_weights(operations, graph, compile_mode(device, options));
      !derivation.results.empty()) {
    program.derived_tensors = derivation.results;
    LZ_ASSIGN_OR_RETURN(program.derived, share(std::move(derivation), graph));
    int number = program.derived->first_number;
    for (const int tensor : program.derived_tensors) operations.tensors[tensor].weights_number = number++;
  }
  if (shared_.cut_tail != nullptr && !role_.has_external_outputs) {
    LZ_ASSIGN_OR_RETURN(program.tail, shared_.cut_tail(operations));
  }
  if (role_.has_external_outputs) make_external(operations, program.output_tensors);

  // Plan the rest, and have the back end compile it.
  LZ_ASSIGN_OR_RETURN(program.runner,
                      Runner::create(device, std::move(operations), options.optimize, shared_.workspace));
  if (program.tail) program.tail->attach(*program.runner);
  LZ_RETURN_IF_ERROR(connect_parameters(*program.runner, graph));
  current_ = &cache_.add(std::move(program));
  return absl::OkStatus();
}

std::vector<int> Segment::find_inputs(const std::vector<TensorInfo>& tensors) const {
  std::vector<int> found;
  for (const std::string& name : input_names_) {
    const auto leaf = std::ranges::find_if(
        tensors, [&](const TensorInfo& tensor) { return tensor.role == TensorRole::kExternal && tensor.name == name; });
    found.push_back(leaf == tensors.end() ? -1 : static_cast<int>(leaf - tensors.begin()));
  }
  return found;
}

absl::StatusOr<std::shared_ptr<SharedDerivation>> Segment::share(Derivation derivation, const GraphData& graph) {
  const SharedDerivation* tried = nullptr;
  for (const SizedProgram& other : cache_.programs()) {
    if (other.derived == nullptr || std::exchange(tried, other.derived.get()) == other.derived.get()) continue;
    if (other.derived->weights->computes(derivation)) return other.derived;
  }

  auto entry = std::make_shared<SharedDerivation>();
  entry->input_tensors = find_inputs(derivation.operations.tensors);
  entry->first_number = std::exchange(shared_.next_weights_number,
                                      shared_.next_weights_number + static_cast<int>(derivation.results.size()));
  LZ_ASSIGN_OR_RETURN(entry->weights, DerivedWeights::create(std::move(derivation), shared_.parameters.device()));
  LZ_RETURN_IF_ERROR(connect_parameters(entry->weights->runner(), graph));
  return entry;
}

absl::Status Segment::connect_parameters(Runner& runner, const GraphData& graph) const {
  const std::vector<TensorInfo>& tensors = runner.operations().tensors;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    const TensorInfo& tensor = tensors[index];
    const NodeKind kind = tensor.role == TensorRole::kExternal ? kind_of(tensor, graph) : NodeKind::kOperation;
    if (kind != NodeKind::kParameter && kind != NodeKind::kState) continue;

    LZ_ASSIGN_OR_RETURN(
        const Buffer buffer,
        ParameterStore::of(kind == NodeKind::kState ? shared_.state : shared_.parameters).find(tensor.name));
    if (buffer.type() != tensor.type) {
      return invalid("parameter %s is %s in the graph but %s in the shared parameters", quote(tensor.name),
                     tensor.type.to_string(), buffer.type().to_string());
    }
    if (shared_.options.training || !graph.updates.empty()) LZ_RETURN_IF_ERROR(buffer.make_own());
    LZ_RETURN_IF_ERROR(runner.bind_weights(index, buffer));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
