#include "lazuli/device/device_operation.h"

#include "lazuli/device/shape_rules.h"
#include "lazuli/device/status.h"

namespace lazuli {
namespace {

std::string role_of(const Operand& operand, Operands inputs, const Operand& output) {
  return &operand == &output ? "the output" : formatted("input %d", &operand - inputs.data());
}

absl::Status check_batch_sizes(Operands inputs, const Operand& output) {
  const Operand* first = nullptr;
  for (size_t i = 0; i <= inputs.size(); ++i) {
    const Operand& operand = i < inputs.size() ? inputs[i] : output;
    if (!operand.shape().batched()) continue;
    if (first == nullptr) first = &operand;
    if (operand.batch != first->batch) {
      return error(absl::StatusCode::kFailedPrecondition, "%s has %d samples but %s has %d",
                   role_of(*first, inputs, output), first->batch, role_of(operand, inputs, output), operand.batch);
    }
  }
  return absl::OkStatus();
}

absl::Status check_operands(const DeviceOperation& operation, Operands inputs, const Operand& output) {
  LZ_RETURN_IF_ERROR(check_batch_sizes(inputs, output));
  LZ_ASSIGN_OR_RETURN(const TensorType result, operation.result_type(inputs));
  LZ_RETURN_IF_ERROR(check_shape(result.shape));
  if (result != output.type) {
    const bool batches_agree = result.shape.batched() == output.shape().batched();
    return error(batches_agree ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kFailedPrecondition,
                 "the result is %s but the output is %s", result.to_string(), output.type.to_string());
  }
  if (output.accumulate && !is_float(result.dtype)) return invalid("an i32 output cannot accumulate");
  return absl::OkStatus();
}

}  // namespace

absl::Status DeviceOperation::check(Operands inputs, const Operand& output) const {
  const absl::Status status = check_operands(*this, inputs, output);
  if (status.ok()) return absl::OkStatus();
  return within(name_, within(absl::IsFailedPrecondition(status) ? "mismatched batch sizes" : "wrong format", status));
}

absl::Status expect_count(Operands inputs, size_t count) {
  if (inputs.size() == count) return absl::OkStatus();
  return invalid("takes %d input%s, not %d", count, count == 1 ? "" : "s", inputs.size());
}

absl::Status expect(Operands inputs, absl::Span<const std::optional<DType>> dtypes) {
  LZ_RETURN_IF_ERROR(expect_count(inputs, dtypes.size()));
  const Operand* first_float = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = inputs[i].type;
    if (dtypes[i] ? type.dtype != dtypes[i] : !is_float(type.dtype)) {
      return invalid("input %d must be %s, not %s", i, dtypes[i] ? name_of(*dtypes[i]) : "f32 or f64",
                     type.to_string());
    }
    if (dtypes[i]) continue;
    if (first_float == nullptr) first_float = &inputs[i];
    if (type.dtype != first_float->type.dtype) {
      return invalid("cannot mix %s and %s without a cast", first_float->type.to_string(), type.to_string());
    }
  }
  return absl::OkStatus();
}

absl::Status expect_floats(Operands inputs) {
  return expect(inputs, absl::InlinedVector<std::optional<DType>, 8>(inputs.size(), kAnyFloat));
}

absl::StatusOr<Shape> broadcast_shape(Operands inputs) {
  Shape shape;
  for (const Operand& input : inputs) {
    LZ_ASSIGN_OR_RETURN(shape, shape.rank() == 0 ? input.shape() : broadcast(shape, input.shape()));
  }
  return shape;
}

absl::Status expect_shape(const char* role, const Operand& operand, const Shape& shape) {
  if (operand.shape() == shape) return absl::OkStatus();
  const bool batches_agree = operand.shape().batched() == shape.batched();
  return error(batches_agree ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kFailedPrecondition,
               "%s must be %s, not %s", role, shape.to_string(), operand.shape().to_string());
}

}  // namespace lazuli
