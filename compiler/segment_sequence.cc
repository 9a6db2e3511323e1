#include "lazuli/compiler/segment_sequence.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "lazuli/base/format.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

int64_t product_of(std::span<const int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

std::string list_program(const SizedProgram& program, std::string (*list_part)(const Runner&)) {
  const std::string each_run = list_part(*program.runner);
  if (program.tail) return "before the cut:\n" + each_run + "after the cut:\n" + list_part(program.tail->runner());
  return program.derived ? join_with_derivation(list_part(program.derived->weights->runner()), each_run) : each_run;
}

}  // namespace

SegmentSequence::SegmentSequence(const StatefulComputation& source, size_t output_count, InputBindings& bindings,
                                 SharedBySegments& shared)
    : bindings_(bindings), device_(shared.parameters.device()) {
  const Computation& computation = source.computation;
  const std::vector<std::string> inputs = bindings.tensor_names();
  const bool has_updates = computation.roots.size() > output_count + source.states.size();
  const bool measures = !GraphData::of(computation.graph).measurements.empty();

  auto whole = std::make_unique<Segment>(SegmentGraph{computation, inputs}, Segment::Role{output_count}, shared);
  const bool may_be_cut = !whole->specializer().dims().empty() && shared.options.optimize && !shared.options.training &&
                          !bindings.has_defaults();
  std::optional<Partition> partition = may_be_cut ? partition_by_sizes(computation, inputs) : std::nullopt;
  if (!partition && (measures || !source.states.empty()))
    partition = partition_by_data(computation, inputs, has_updates);

  if (partition) {
    values_.emplace(device_, *partition, inputs, source.states);
    add_segments(*std::move(partition), output_count, shared);
  } else {
    segments_.push_back(std::move(whole));
    row_axes_ = {0};
    calls_ = {{.inputs = std::vector<int>(inputs.size())}};
    std::iota(calls_[0].inputs.begin(), calls_[0].inputs.end(), 0);
  }

  for (const auto& segment : segments_) {
    for (const Dim name : segment->specializer().dims()) {
      if (std::ranges::count(dims_, name) == 0 && std::ranges::count(measured_dims_, name) == 0) dims_.push_back(name);
    }
  }
  sizes_.resize(dims_.size() + measured_dims_.size());
}

void SegmentSequence::add_segments(Partition partition, size_t output_count, SharedBySegments& shared) {
  calls_ = std::move(partition.calls);
  results_ = std::move(partition.results);

  const auto with_sizes = static_cast<double>(std::ranges::count(partition.segments, 0, &SegmentGraph::row_axes));
  for (const SegmentGraph& graph : partition.segments) {
    const bool is_whole = results_.empty() && segments_.size() == calls_.back().segment;
    const Segment::Role role = {is_whole ? output_count : graph.computation.roots.size(),
                                /*has_external_outputs=*/!is_whole, 1 / with_sizes};
    segments_.push_back(std::make_unique<Segment>(graph, role, shared));
    row_axes_.push_back(graph.row_axes);
  }

  is_input_read_.resize(partition.types.size());
  for (const SegmentCall& call : calls_) {
    for (const int input : call.inputs) is_input_read_[input] = true;
    for (const auto& [name, value] : call.measures) measured_dims_.push_back(name);
  }
}

absl::Status SegmentSequence::compile_on_trial() {
  // The segments are listed from the last to the first.
  for (const auto& segment : std::views::reverse(segments_)) LZ_RETURN_IF_ERROR(segment->compile_on_trial());
  return absl::OkStatus();
}

absl::Status SegmentSequence::prepare(uint64_t weights_version) {
  for (const auto& segment : segments_) {
    // If deriving fails, so does the first run.
    if (segment->current() == nullptr || !segment->refresh_weights(weights_version).ok()) continue;
    LZ_RETURN_IF_ERROR(segment->current()->runner->prepare(weights_version));
  }
  return absl::OkStatus();
}

bool SegmentSequence::needs_measured_size(const Segment& segment) const {
  return std::ranges::find_first_of(measured_dims_, segment.specializer().dims()) != measured_dims_.end();
}

absl::Status SegmentSequence::select(Segment& segment) {
  own_sizes_.clear();
  for (const Dim name : segment.specializer().dims()) {
    const size_t given = std::ranges::find(dims_, name) - dims_.begin();
    const size_t measured = given < dims_.size() ? 0 : std::ranges::find(measured_dims_, name) - measured_dims_.begin();
    own_sizes_.push_back(sizes_[given + measured]);
  }
  return segment.select(own_sizes_);
}

absl::Status SegmentSequence::select(std::span<const int64_t> sizes) {
  std::ranges::copy(sizes, sizes_.begin());
  for (const SegmentCall& call : calls_) {
    if (Segment& segment = *segments_[call.segment]; !needs_measured_size(segment)) LZ_RETURN_IF_ERROR(select(segment));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::feed(int64_t begin, int64_t end, Queue& queue) {
  const auto is_read = [&](size_t input) -> bool {
    return is_cut() ? is_input_read_[input] : last()->input_tensors[input] >= 0;
  };
  LZ_RETURN_IF_ERROR(bindings_.feed(is_read, begin, end, queue));
  batch_ = end - begin;
  // A tail finds its inputs there, even if nothing is computed.
  if (results_.empty() && last() != nullptr) bind_inputs(calls_.back());
  return absl::OkStatus();
}

int64_t SegmentSequence::batch_of(const SegmentCall& call) const {
  const int row_axes = row_axes_[call.segment];
  return row_axes == 0 ? batch_ : product_of(std::span(values_->sizes_of(call.inputs[0])).first(row_axes));
}

void SegmentSequence::bind_inputs(const SegmentCall& call) {
  const SizedProgram& program = *segments_[call.segment]->current();
  const int64_t batch = batch_of(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const int value = call.inputs[i];
    const Address address =
        is_cut() && values_->holds(value) ? values_->address_of(value) : bindings_.address_of(value);
    if (const int tensor = program.input_tensors[i]; tensor >= 0) program.runner->bind(tensor, address, batch);
    if (program.derived && program.derived->input_tensors[i] >= 0)
      program.derived->weights->runner().bind(program.derived->input_tensors[i], address);
  }
}

absl::Status SegmentSequence::bind_outputs(const SegmentCall& call, Queue& queue) {
  const SizedProgram& program = *segments_[call.segment]->current();
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const int tensor = program.output_tensors[i];
    const int value = call.outputs[i];
    const TensorType& type = program.runner->operations().tensors[tensor].type;
    Sizes& sizes = values_->sizes_of(value);
    sizes = type.shape.sizes();
    if (type.shape.batched()) sizes[0] = batch_;
    for (int axis = 0; axis < row_axes_[call.segment]; ++axis) sizes[axis] = values_->sizes_of(call.inputs[0])[axis];

    int64_t bytes = 0;
    if (__builtin_mul_overflow(type.bytes(), type.shape.batched() ? batch_of(call) : 1, &bytes)) bytes = INT64_MAX;
    LZ_RETURN_IF_ERROR(values_->place(value, bytes, queue));
    program.runner->bind(tensor, values_->address_of(value), batch_of(call));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::read_measurements(const SegmentCall& call) {
  Runner& runner = *segments_[call.segment]->current()->runner;
  LZ_RETURN_IF_ERROR(runner.wait());
  for (const auto& [name, value] : call.measures) {
    int64_t& size = sizes_[dims_.size() + (std::ranges::find(measured_dims_, name) - measured_dims_.begin())];
    const auto download = [&, address = values_->address_of(value)](auto number) {
      absl::Status status = runner.queue().download(std::as_writable_bytes(std::span(&number, 1)), address);
      size = number;
      return status;
    };
    LZ_RETURN_IF_ERROR(values_->type_of(value).dtype == DType::kI64 ? download(int64_t{}) : download(int32_t{}));
    if (size >= 0 && size <= INT32_MAX) continue;
    return error(absl::StatusCode::kOutOfRange, "the size %s comes out as %d, but must be 0 to %d", quote(name.name()),
                 size, INT32_MAX);
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::compute(uint64_t weights_version, Queue& queue, bool also_commit) {
  for (const SegmentCall& call : calls_) {
    Segment& segment = *segments_[call.segment];
    if (is_cut()) {
      if (needs_measured_size(segment)) LZ_RETURN_IF_ERROR(select(segment));
      // Making room for an output may move the state that is an input.
      LZ_RETURN_IF_ERROR(bind_outputs(call, queue));
      bind_inputs(call);
    }
    LZ_RETURN_IF_ERROR(segment.refresh_weights(weights_version));
    LZ_RETURN_IF_ERROR(segment.current()->runner->compute(batch_of(call), weights_version, also_commit));
    if (!call.measures.empty()) LZ_RETURN_IF_ERROR(read_measurements(call));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::wait() {
  // Each segment is asked, so that none keeps its fault for a later run. The first fault is the cause of any others.
  absl::Status status;
  for (const SegmentCall& call : calls_) {
    if (const SizedProgram* const program = segments_[call.segment]->current()) status.Update(program->runner->wait());
  }
  return status;
}

std::pair<Address, TensorType> SegmentSequence::result(size_t output) const {
  if (!results_.empty()) {
    const int value = results_[output];
    return {values_->address_of(value), {values_->type_of(value).dtype, Shape(values_->sizes_of(value))}};
  }
  const int tensor = last()->output_tensors[output];
  const TensorType& type = last()->runner->operations().tensors[tensor].type;
  return {last()->runner->address_of(tensor), {type.dtype, type.shape.at_batch(batch_)}};
}

std::string SegmentSequence::list(std::string (*list_part)(const Runner&)) const {
  std::string text;
  for (auto call = calls_.begin(); call != calls_.end(); ++call) {
    const SizedProgram* const program = segments_[call->segment]->current();
    const auto earliest = std::ranges::find(calls_, call->segment, &SegmentCall::segment);
    const auto number = call - calls_.begin() + 1;
    if (earliest != call) {
      text += formatted("segment %d, as segment %d\n", number, earliest - calls_.begin() + 1);
    } else if (program != nullptr) {
      if (is_cut())
        text +=
            formatted("segment %d%s:\n", number, row_axes_[call->segment] > 0 ? ", with a sample for each row" : "");
      text += list_program(*program, list_part);
    }
  }
  return text;
}

double SegmentSequence::product_at_sizes(std::span<const int64_t> sizes, int64_t batch) const {
  const auto size_of_dim = [&](Dim name) -> Dim {
    for (const auto& segment : segments_) {
      const Dims& dims = segment->specializer().dims();
      const auto* const found = std::ranges::find(dims, name);
      if (found != dims.end() && segment->current() != nullptr) return segment->current()->sizes[found - dims.begin()];
    }
    return name == kBatch ? batch : 0;
  };
  double product = 1;
  for (const Dim size : sizes) product *= static_cast<double>(size.substituted(size_of_dim).size());
  return product;
}

int64_t SegmentSequence::samples_of_segment(size_t index, int64_t batch) const {
  if (row_axes_[index] == 0) return batch;
  const Sizes& sizes =
      values_->type_of(std::ranges::find(calls_, index, &SegmentCall::segment)->inputs[0]).shape.sizes();
  return static_cast<int64_t>(std::min(product_at_sizes(std::span(sizes).first(row_axes_[index]), batch), 0x1p62));
}

Description SegmentSequence::describe_run(int64_t batch) const {
  Description total;
  for (const SegmentCall& call : calls_) {
    const SizedProgram* const program = segments_[call.segment]->current();
    if (program != nullptr) total += program->runner->describe_run(samples_of_segment(call.segment, batch));
  }
  return total;
}

void SegmentSequence::count_memory(MemoryCount& count, int64_t batch, const std::vector<NamedType>& inputs) const {
  const auto bytes_of = [&](const TensorType& type) {
    return product_at_sizes(type.shape.sizes(), batch) * static_cast<double>(size_of(type.dtype));
  };

  for (const NamedType& input : inputs) count.add_input(bytes_of(input.type));
  if (is_cut()) {
    for (const double bytes : values_->count_blocks(bytes_of)) count.add_working(bytes);
  }

  for (size_t index = 0; index < segments_.size(); ++index) {
    const SizedProgram* const program = segments_[index]->current();
    if (program == nullptr) continue;
    count.add_segment(*program->runner, samples_of_segment(index, batch));
    if (program->tail) count.add_tail(program->tail->runner(), batch);
    if (program->derived) count.add_derived_weights(program->derived->weights->runner());
  }
}

}  // namespace lazuli
