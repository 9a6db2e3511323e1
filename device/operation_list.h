// What lowering produces: DeviceOperations in order, over numbered tensors.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/subject.h"

namespace lazuli {

enum class TensorRole : uint8_t {
  kTemporary,  ///< Planning may fuse it away and reuse its memory.
  kResult,     ///< In the arena, and readable after a run.
  kExternal,   ///< In memory that the caller binds: an input, a parameter, a user's buffer.
};

struct TensorInfo {
  TensorType type;
  TensorRole role = TensorRole::kTemporary;
  /// As the user calls it, if at all.
  std::string name;
  /// For indices: how an error describes where they came from.
  std::string origin;
  /// For an external tensor: its values change only when Launch::weights_version does.
  bool is_steady = false;
  /// For a steady tensor: those with the same number have the same values, in all plans that share resources.
  int weights_number = 0;
  /// For an external tensor that is written: see Queue::wait_for_milestone. It is 0 for none.
  int milestone = 0;
};

/// The tensors of a step, as its operation is given them.
struct StepOperands {
  absl::InlinedVector<Operand, 8> inputs;
  absl::InlinedVector<Operand, 3> outputs;
};

/// Every write to a tensor stands before every read of it.
struct OperationList {
  struct Step {
    std::shared_ptr<const DeviceOperation> operation;
    absl::InlinedVector<int, 4> inputs;
    absl::InlinedVector<int, 1> outputs;
    /// Whether the step adds to its outputs, instead of overwriting them.
    bool accumulate = false;
    Subject subject;
  };

  /// After all steps, and only if no check has failed, the external `state` takes `value`: a result that serves
  /// nothing else.
  struct Update {
    int state = 0;
    int value = 0;
  };

  std::vector<TensorInfo> tensors;
  std::vector<Step> steps;
  std::vector<Update> updates;
  /// If this is a float of 16 bits, large matmuls may round their inputs to it.
  DType matmul_precision = DType::kF32;
  /// Whether this is one of many lists, which differ in the sizes of a graph's free dimensions.
  bool sizes_vary = false;
  /// Whether it is one step of a loop, so that its weights stay in the caches from one launch to the next.
  bool is_loop_body = false;

  int add_tensor(TensorInfo tensor);
  /// Drops the steps that lead to no result, and to no external tensor.
  void drop_unread_steps();
  StepOperands operands(const Step& step) const;
  /// A line for each step and update.
  std::string to_string() const;
};

/// How listings refer to a tensor: by its quoted name, or as %number.
std::string label_of(const std::vector<TensorInfo>& tensors, int tensor);

}  // namespace lazuli
