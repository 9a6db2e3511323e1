// Two kinds of DeviceOperation that no back end sees. The host does them between the launches of the kernels before and
// after them, so they run on every device.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/operation_list.h"

namespace lazuli {

/// A tensor in the host's memory. Its shape is all numbers.
struct HostTensor {
  TensorType type;
  void* data = nullptr;

  const Shape& shape() const { return type.shape; }
  template <Element T>
  std::span<T> values() const {
    return {static_cast<T*>(data), static_cast<size_t>(type.shape.elements())};
  }
};

/// As visit_dtype, for the types that a HostOperation is given.
template <typename Visitor>
decltype(auto) visit_wide_dtype(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kF32) return visitor(float{});
  if (dtype == DType::kF64) return visitor(double{});
  return dtype == DType::kI64 ? visitor(int64_t{}) : visitor(int32_t{});
}

/// An algorithm whose steps depend on the data, such as sorting. A device with memory of its own sends it the inputs,
/// and gets the result back.
class HostOperation : public DeviceOperation {
 public:
  /// Writes all of `output`. No tensor is of a narrow type.
  virtual absl::Status compute(std::span<const HostTensor> inputs, const HostTensor& output) const = 0;
  /// All elements of the result if an input has none. By default, an absent index.
  virtual Exact result_of_nothing() const { return -1; }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const final;

 protected:
  using DeviceOperation::DeviceOperation;
};

/// The most steps of a loop in one run, counting those of the loops within it.
inline constexpr int64_t kMaxLoopSteps = int64_t{1} << 20;

/// One step of a loop, and the external tensors through which it is run. A tensor that it does not read is -1.
struct LoopBody {
  /// The body has the whole tensor, but touches only the part of step 0. Moving its address gives any other step's.
  struct Sequence {
    int tensor = 0;
    int64_t step_bytes = 0;
  };
  struct State {
    int current = 0;
    int next = 0;
  };

  OperationList operations;
  std::vector<int> invariants;
  std::vector<Sequence> sliced;
  std::vector<State> states;
  std::vector<Sequence> stacked;
  /// The body adds to these.
  std::vector<int> sums;
  /// A result, which is an i32 scalar. The loop ends after a step that leaves it 0.
  std::optional<int> proceeds;
};

struct LoopRange {
  /// The size of the sequences.
  int64_t length = 0;
  /// Whether the steps go from the last to the first.
  bool reverse = false;
  /// Whether an i32 scalar says how many of the `length` steps there are.
  bool has_count = false;
};

/// Inputs: the invariants, the sliced tensors, the initial states, and the count if there is one.
/// Results: the final states, the stacks and the sums. The part of a stack for a step that is not taken is 0.
class Loop final : public TupleOperation {
 public:
  Loop(const LoopRange& range, LoopBody body);

  const LoopRange& range() const { return range_; }
  const LoopBody& body() const { return body_; }

  absl::StatusOr<TensorTypes> result_types(Operands inputs) const override;
  /// The kernel's outputs are the results, and then a second tensor for each state.
  void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const override;
  bool takes_narrow_operands() const override { return true; }

 private:
  LoopRange range_;
  LoopBody body_;
};

}  // namespace lazuli
