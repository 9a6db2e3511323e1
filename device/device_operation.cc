#include "lazuli/device/device_operation.h"

#include <typeinfo>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// How messages call the operand at `position` among the inputs and then the outputs.
std::string role_of(size_t position, Operands inputs, Operands outputs) {
  if (position < inputs.size()) return formatted("input %d", position);
  return outputs.size() == 1 ? "the output" : formatted("output %d", position - inputs.size());
}

absl::Status check_batch_sizes(Operands inputs, Operands outputs) {
  const auto operand_at = [&](size_t position) -> const Operand& {
    return position < inputs.size() ? inputs[position] : outputs[position - inputs.size()];
  };

  std::optional<size_t> first_batched;
  for (size_t position = 0; position < inputs.size() + outputs.size(); ++position) {
    const Operand& operand = operand_at(position);
    if (!operand.shape().batched()) continue;
    if (!first_batched) first_batched = position;

    const int64_t batch = operand_at(*first_batched).batch;
    if (operand.batch == batch) continue;
    return error(absl::StatusCode::kFailedPrecondition, "%s has %d samples but %s has %d",
                 role_of(*first_batched, inputs, outputs), batch, role_of(position, inputs, outputs), operand.batch);
  }
  return absl::OkStatus();
}

absl::Status check_output(const TensorType& result, const Operand& output) {
  LZ_RETURN_IF_ERROR(check_shape(result.shape));
  if (result != output.type) {
    const bool batches_agree = result.shape.batched() == output.shape().batched();
    return error(batches_agree ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kFailedPrecondition,
                 "the result is %s but the output is %s", result.to_string(), output.type.to_string());
  }
  if (output.accumulate && (!is_float(result.dtype) || is_narrow(result.dtype)))
    return invalid("%s output cannot accumulate", with_article(result.dtype));
  return absl::OkStatus();
}

absl::Status check_operands(const DeviceOperation& operation, Operands inputs, Operands outputs) {
  LZ_RETURN_IF_ERROR(check_batch_sizes(inputs, outputs));
  LZ_ASSIGN_OR_RETURN(const TensorTypes results, operation.result_types(inputs));
  if (results.size() != outputs.size()) return invalid("it has %d results, not %d", results.size(), outputs.size());
  for (size_t i = 0; i < results.size(); ++i) LZ_RETURN_IF_ERROR(check_output(results[i], outputs[i]));
  return absl::OkStatus();
}

}  // namespace

std::string DeviceOperation::to_string() const {
  const std::string settings = attributes_ ? attributes_text(*attributes_) : settings_;
  return settings.empty() ? name_ : name_ + '(' + settings + ')';
}

absl::StatusOr<TensorTypes> DeviceOperation::result_types(Operands inputs) const {
  LZ_ASSIGN_OR_RETURN(TensorType only, result_type(inputs));
  return TensorTypes{std::move(only)};
}

void DeviceOperation::emit_results(Recorder& recorder, Operands inputs, Operands outputs) const {
  emit(recorder, inputs, outputs[0]);
}

absl::Status DeviceOperation::check(Operands inputs, Operands outputs) const {
  const absl::Status status = check_operands(*this, inputs, outputs);
  if (status.ok()) return absl::OkStatus();
  return within(name_, within(absl::IsFailedPrecondition(status) ? "mismatched batch sizes" : "wrong format", status));
}

bool DeviceOperation::equals(const DeviceOperation& other) const {
  if (this == &other) return true;
  if (!attributes_ || !other.attributes_) return false;
  return typeid(*this) == typeid(other) && name_ == other.name_ && are_identical(*attributes_, *other.attributes_);
}

absl::StatusOr<TensorType> TupleOperation::result_type(Operands inputs) const {
  LZ_ASSIGN_OR_RETURN(const TensorTypes results, result_types(inputs));
  if (results.empty()) return invalid("an operation needs at least one result");
  return results[0];
}

void TupleOperation::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  emit_results(recorder, inputs, {output});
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
      return invalid("input %d must be %s, not %s", i, dtypes[i] ? name_of(*dtypes[i]) : "floats", type.to_string());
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

absl::Status expect_numbers(Operands inputs) {
  for (const Operand& input : inputs) {
    if (input.type.dtype == DType::kBool) return invalid("%s has to be cast before arithmetic", input.type.to_string());
    if (input.type.dtype != inputs[0].type.dtype)
      return invalid("cannot mix %s and %s without a cast", inputs[0].type.to_string(), input.type.to_string());
  }
  return absl::OkStatus();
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
