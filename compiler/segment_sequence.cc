#include "lazuli/compiler/segment_sequence.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "lazuli/base/format.h"
#include "lazuli/base/status.h"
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

SegmentSequence::SegmentSequence(const Computation& source, size_t output_count, InputBindings& bindings,
                                 SharedBySegments& shared)
    : bindings_(bindings), device_(shared.parameters.device()) {
  const std::vector<std::string> inputs = bindings.tensor_names();
  input_count_ = static_cast<int>(inputs.size());
  auto whole = std::make_unique<Segment>(SegmentGraph{source, inputs}, Segment::Role{output_count}, shared);
  dims_ = whole->specializer().dims();

  const bool may_be_cut =
      !dims_.empty() && shared.options.optimize && !shared.options.training && !bindings.has_defaults();
  std::optional<Partition> partition = may_be_cut ? partition_by_sizes(source, inputs) : std::nullopt;
  if (!partition) {
    segments_.push_back(std::move(whole));
    row_axes_ = {0};
    calls_ = {{.inputs = std::vector<int>(inputs.size())}};
    std::iota(calls_[0].inputs.begin(), calls_[0].inputs.end(), 0);
    return;
  }

  const auto with_sizes = static_cast<double>(std::ranges::count(partition->segments, 0, &SegmentGraph::row_axes));
  for (const SegmentGraph& graph : partition->segments) {
    const Segment::Role role = {graph.computation.roots.size(), /*has_external_outputs=*/true, 1 / with_sizes};
    segments_.push_back(std::make_unique<Segment>(graph, role, shared));
    row_axes_.push_back(graph.row_axes);
  }
  calls_ = std::move(partition->calls);
  results_ = std::move(partition->results);
  for (const TensorType& type : partition->types) values_.push_back({type});
  assign_slots();
}

void SegmentSequence::assign_slots() {
  std::vector<size_t> last_readers(values_.size());
  is_input_read_.resize(input_count_);
  for (size_t call = 0; call < calls_.size(); ++call) {
    for (const int input : calls_[call].inputs) {
      last_readers[input] = call;
      if (input < input_count_) is_input_read_[input] = true;
    }
  }
  for (const int result : results_) last_readers[result] = calls_.size();

  std::vector<size_t> free_slots;
  for (size_t call = 0; call < calls_.size(); ++call) {
    for (const int output : calls_[call].outputs) {
      if (free_slots.empty()) {
        free_slots.push_back(slots_.size());
        slots_.emplace_back();
      }
      values_[output].slot = free_slots.back();
      free_slots.pop_back();
    }
    for (const int input : calls_[call].inputs) {
      if (input >= input_count_ && last_readers[input] == call) free_slots.push_back(values_[input].slot);
    }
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
    if (segment->current() == nullptr || !segment->refresh_derived_weights(weights_version).ok()) continue;
    LZ_RETURN_IF_ERROR(segment->current()->runner->prepare(weights_version));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::select(std::span<const int64_t> sizes) {
  for (const SegmentCall& call : calls_) {
    Segment& segment = *segments_[call.segment];
    own_sizes_.clear();
    for (const Dim name : segment.specializer().dims())
      own_sizes_.push_back(sizes[std::ranges::find(dims_, name) - dims_.begin()]);
    LZ_RETURN_IF_ERROR(segment.select(own_sizes_));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::feed(int64_t begin, int64_t end, Queue& queue) {
  const auto is_read = [&](size_t input) -> bool {
    return is_cut() ? is_input_read_[input] : first()->input_tensors[input] >= 0;
  };
  LZ_RETURN_IF_ERROR(bindings_.feed(is_read, begin, end, queue));
  batch_ = end - begin;
  if (!is_cut()) bind_inputs(calls_[0]);
  return absl::OkStatus();
}

int64_t SegmentSequence::batch_of(const SegmentCall& call) const {
  const int row_axes = row_axes_[call.segment];
  return row_axes == 0 ? batch_ : product_of(std::span(values_[call.inputs[0]].sizes).first(row_axes));
}

void SegmentSequence::bind_inputs(const SegmentCall& call) {
  const SizedProgram& program = *segments_[call.segment]->current();
  const int64_t batch = batch_of(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const int value = call.inputs[i];
    const Address address =
        value < input_count_ ? bindings_.address_of(value) : Address{slots_[values_[value].slot].memory.get()};
    if (const int tensor = program.input_tensors[i]; tensor >= 0) program.runner->bind(tensor, address, batch);
    if (program.derived && program.derived->input_tensors[i] >= 0)
      program.derived->weights->runner().bind(program.derived->input_tensors[i], address);
  }
}

absl::Status SegmentSequence::bind_outputs(const SegmentCall& call) {
  const SizedProgram& program = *segments_[call.segment]->current();
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const int tensor = program.output_tensors[i];
    const TensorType& type = program.runner->operations().tensors[tensor].type;
    Value& value = values_[call.outputs[i]];
    value.sizes = type.shape.sizes();
    if (type.shape.batched()) value.sizes[0] = batch_;
    for (int axis = 0; axis < row_axes_[call.segment]; ++axis) value.sizes[axis] = values_[call.inputs[0]].sizes[axis];

    Slot& slot = slots_[value.slot];
    int64_t bytes = 0;
    if (__builtin_mul_overflow(type.bytes(), type.shape.batched() ? batch_of(call) : 1, &bytes)) bytes = INT64_MAX;
    if (bytes > slot.bytes) {
      slot = {};
      LZ_ASSIGN_OR_RETURN(slot.memory, within("working memory", allocate_shared(device_.backend(), bytes)));
      slot.bytes = bytes;
    }
    program.runner->bind(tensor, {slot.memory.get()}, batch_of(call));
  }
  return absl::OkStatus();
}

absl::Status SegmentSequence::compute(uint64_t weights_version) {
  for (const SegmentCall& call : calls_) {
    if (is_cut()) {
      bind_inputs(call);
      LZ_RETURN_IF_ERROR(bind_outputs(call));
    }
    Segment& segment = *segments_[call.segment];
    LZ_RETURN_IF_ERROR(segment.refresh_derived_weights(weights_version));
    LZ_RETURN_IF_ERROR(segment.current()->runner->compute(batch_of(call), weights_version));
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
  if (is_cut()) {
    const Value& value = values_[results_[output]];
    return {{slots_[value.slot].memory.get()}, {value.type.dtype, Shape(value.sizes)}};
  }
  const int tensor = first()->output_tensors[output];
  const TensorType& type = first()->runner->operations().tensors[tensor].type;
  return {first()->runner->address_of(tensor), {type.dtype, type.shape.at_batch(batch_)}};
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

void SegmentSequence::count_memory(MemoryCount& count, int64_t batch, const std::vector<NamedType>& inputs) const {
  const auto size_of_dim = [&](Dim name) -> Dim {
    for (const auto& segment : segments_) {
      const Dims& dims = segment->specializer().dims();
      const auto* const found = std::ranges::find(dims, name);
      if (found != dims.end() && segment->current() != nullptr) return segment->current()->sizes[found - dims.begin()];
    }
    return name == kBatch ? batch : 0;
  };
  const auto product_at_sizes = [&](std::span<const int64_t> sizes) {
    double product = 1;
    for (const Dim size : sizes) product *= static_cast<double>(size.substituted(size_of_dim).size());
    return product;
  };
  const auto bytes_of = [&](const TensorType& type) {
    return product_at_sizes(type.shape.sizes()) * static_cast<double>(size_of(type.dtype));
  };

  for (const NamedType& input : inputs) count.add_input(bytes_of(input.type));
  std::vector<double> slot_bytes(slots_.size());
  for (const Value& value : values_ | std::views::drop(input_count_))
    slot_bytes[value.slot] = std::max(slot_bytes[value.slot], bytes_of(value.type));
  for (const double bytes : slot_bytes) count.add_working(bytes);

  for (size_t index = 0; index < segments_.size(); ++index) {
    const SizedProgram* const program = segments_[index]->current();
    if (program == nullptr) continue;
    int64_t samples = batch;
    if (row_axes_[index] > 0) {
      const Sizes& sizes =
          values_[std::ranges::find(calls_, index, &SegmentCall::segment)->inputs[0]].type.shape.sizes();
      samples = static_cast<int64_t>(std::min(product_at_sizes(std::span(sizes).first(row_axes_[index])), 0x1p62));
    }
    count.add_segment(*program->runner, samples);
    if (program->tail) count.add_tail(program->tail->runner(), batch);
    if (program->derived) count.add_derived_weights(program->derived->weights->runner());
  }
}

}  // namespace lazuli
