#include "lazuli/compiler/value_store.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/array.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

ValueStore::ValueStore(Device device, const Partition& partition, std::span<const std::string> inputs,
                       std::vector<StoredState> states)
    : device_(std::move(device)) {
  for (const TensorType& type : partition.types) values_.push_back({type});

  auto next = partition.results.end() - std::ssize(states);
  for (StoredState& layout : states) {
    const auto current = static_cast<int>(std::ranges::find(inputs, layout.name) - inputs.begin());
    values_[current] = {.type = layout.type, .slot = add_slot()};
    values_[*next].slot = layout.grows_in_place ? values_[current].slot : add_slot();
    if (layout.grows_in_place) values_[*next].extends = current;
    states_.push_back({std::move(layout.name), current, *next++});
  }
  assign_slots(partition, static_cast<int>(inputs.size()));
}

size_t ValueStore::add_slot() {
  slots_.emplace_back();
  return slots_.size() - 1;
}

void ValueStore::assign_slots(const Partition& partition, int input_count) {
  const std::vector<SegmentCall>& calls = partition.calls;
  std::vector<size_t> last_readers(values_.size());
  for (size_t call = 0; call < calls.size(); ++call) {
    for (const int input : calls[call].inputs) last_readers[input] = call;
  }
  for (const int result : partition.results) last_readers[result] = calls.size();

  std::vector<size_t> free_slots;
  for (size_t call = 0; call < calls.size(); ++call) {
    for (const int output : calls[call].outputs) {
      if (holds(output)) continue;
      if (free_slots.empty()) free_slots.push_back(add_slot());
      values_[output].slot = free_slots.back();
      free_slots.pop_back();
    }
    for (const int input : calls[call].inputs) {
      if (input >= input_count && last_readers[input] == call) free_slots.push_back(values_[input].slot);
    }
  }
}

absl::Status ValueStore::place(int value, int64_t bytes, Queue& queue) {
  Slot& slot = slots_[values_[value].slot];
  if (bytes <= slot.bytes) return absl::OkStatus();

  const std::optional<int> extended = values_[value].extends;
  if (!extended) {
    slot = {};
    LZ_ASSIGN_OR_RETURN(slot.memory, within("working memory", allocate_shared(device_.backend(), bytes)));
    slot.bytes = bytes;
    return absl::OkStatus();
  }

  // Room to spare makes copying rare. Pages of it that are never written cost nothing on the host.
  const int64_t room = bytes < INT64_MAX / 2 ? bytes + bytes / 2 : bytes;
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<void> larger, within("state", allocate_shared(device_.backend(), room)));
  LZ_ASSIGN_OR_RETURN(const Array old, Array::zeros(DType::kU8, {bytes_of(*extended)}));
  LZ_RETURN_IF_ERROR(queue.download(old.bytes(), {slot.memory.get()}));
  LZ_RETURN_IF_ERROR(queue.upload({larger.get()}, old.bytes()));
  slot = {std::move(larger), room};
  return absl::OkStatus();
}

absl::Status ValueStore::start_from_zeros(int value, const CommonSizes& sizes, Queue& queue) {
  const TensorType& type = values_[value].type;
  const Shape shape = type.shape.substituted([&](Dim name) { return sizes.size_of(name).value_or(0); });
  LZ_ASSIGN_OR_RETURN(const Array zeros, Array::zeros(type.dtype, shape));
  LZ_RETURN_IF_ERROR(place(value, std::ssize(zeros.bytes()), queue));
  values_[value].sizes = shape.sizes();
  return queue.upload(address_of(value), zeros.bytes());
}

absl::Status ValueStore::add_state_sizes(CommonSizes& sizes, Queue& queue) {
  for (const State& state : states_) {
    if (is_state_new_)
      LZ_RETURN_IF_ERROR(within("state " + quote(state.name), start_from_zeros(state.current, sizes, queue)));
    const Value& value = values_[state.current];
    if (const absl::Status fits = sizes.add(state.name, value.type.shape, Shape(value.sizes)); !fits.ok())
      return error(fits.code(), "%s, which is state that reset() clears", fits.message());
  }
  return absl::OkStatus();
}

void ValueStore::advance_state() {
  for (const State& state : states_) {
    std::swap(values_[state.current].slot, values_[state.next].slot);
    values_[state.current].sizes = values_[state.next].sizes;
  }
  is_state_new_ = false;
}

std::vector<double> ValueStore::count_blocks(absl::FunctionRef<double(const TensorType&)> bytes_of) const {
  std::vector<double> blocks(slots_.size());
  for (const Value& value : values_) {
    if (value.slot != kNoSlot) blocks[value.slot] = std::max(blocks[value.slot], bytes_of(value.type));
  }
  return blocks;
}

}  // namespace lazuli
