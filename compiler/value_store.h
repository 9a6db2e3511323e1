// The memory of the tensors that the segments of a program hand to each other, and of the state that it keeps.
#pragma once

#include <memory>
#include <vector>

#include "lazuli/compiler/partition.h"
#include "lazuli/compiler/state_layout.h"
#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/tensor/samples.h"

namespace lazuli {

class ValueStore {
 public:
  /// `inputs` names the first values of `partition`. Its last results are the next values of `states`.
  ValueStore(Device device, const Partition& partition, std::span<const std::string> inputs,
             std::vector<StoredState> states);

  /// False for an input of the program that is not state.
  bool holds(int value) const { return values_[value].slot != kNoSlot; }
  /// As the graph has it.
  const TensorType& type_of(int value) const { return values_[value].type; }
  /// These two are as of the last place().
  Sizes& sizes_of(int value) { return values_[value].sizes; }
  const Sizes& sizes_of(int value) const { return values_[value].sizes; }
  Address address_of(int value) const { return {slots_[values_[value].slot].memory.get()}; }

  /// Makes room for a value that is about to be written.
  absl::Status place(int value, int64_t bytes, Queue& queue);

  bool has_state() const { return !states_.empty(); }
  /// Adds the sizes of the state to those of the inputs. State that no run has advanced becomes zeros that fit those.
  absl::Status add_state_sizes(CommonSizes& sizes, Queue& queue);
  /// Makes the next values of the last run the state.
  void advance_state();
  void reset_state() { is_state_new_ = true; }

  /// The size of each block of memory, given that of a value of each type.
  std::vector<double> count_blocks(absl::FunctionRef<double(const TensorType&)> bytes_of) const;

 private:
  static constexpr size_t kNoSlot = SIZE_MAX;

  struct Value {
    TensorType type;
    Sizes sizes;
    size_t slot = kNoSlot;
    /// For a next value that extends its state in place, that state's value.
    std::optional<int> extends;
  };

  /// Memory for values that are not needed at the same time. It only grows.
  struct Slot {
    std::shared_ptr<void> memory;
    int64_t bytes = -1;
  };

  struct State {
    std::string name;
    int current = 0;
    int next = 0;
  };

  size_t add_slot();
  void assign_slots(const Partition& partition, int input_count);
  int64_t bytes_of(int value) const {
    return TensorType{values_[value].type.dtype, Shape(values_[value].sizes)}.bytes();
  }
  absl::Status start_from_zeros(int value, const CommonSizes& sizes, Queue& queue);

  Device device_;
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<State> states_;
  bool is_state_new_ = true;
};

}  // namespace lazuli
