#include "lazuli/compiler/input_bindings.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

absl::Status not_bound(std::string_view input) {
  return error(absl::StatusCode::kFailedPrecondition, "input %s is not bound", quote(input));
}

absl::Status check_equals_default(const void* elements, DType dtype, const Array& folded) {
  for (int64_t i = 0; i < folded.shape().elements(); ++i) {
    const Exact value = read_element(elements, dtype, i);
    const Exact expected = read_element(folded.bytes().data(), folded.dtype(), i);
    if (value == expected) continue;
    return invalid("element %d is %s, but the graph was built for the default, %s, and can take nothing else", i,
                   exact_text(value, dtype), exact_text(expected, folded.dtype()));
  }
  return absl::OkStatus();
}

}  // namespace

void InputBindings::declare(const std::string& name, const TensorType& type, bool required) {
  positions_[name] = inputs_.size();
  inputs_.push_back({.name = name, .type = type, .required = required});
}

void InputBindings::declare_state(const std::string& name, const TensorType& type) {
  declare(name, type, /*required=*/false);
  inputs_.back().is_state = true;
}

void InputBindings::declare_optional(const std::string& name, const TensorType& type, Default fallback) {
  declare(name, type, /*required=*/false);
  inputs_.back().fallback = std::move(fallback);
}

void InputBindings::use_defaults() {
  for (Input& input : inputs_) {
    if (input.fallback) input.values = {};
  }
}

bool InputBindings::replaces_defaults() const {
  return std::ranges::any_of(
      inputs_, [](const Input& input) { return input.fallback && input.is_bound() && input.fallback->is_read; });
}

absl::StatusOr<InputBindings::Input*> InputBindings::find(std::string_view name) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return error(absl::StatusCode::kNotFound, "the graph has no input %s", quote(name));
  return &inputs_[found->second];
}

absl::Status InputBindings::bind(std::string_view name, Values values,
                                 absl::FunctionRef<absl::StatusOr<TensorType>(const TensorType& wanted)> type_for) {
  LZ_ASSIGN_OR_RETURN(Input* const input, find(name));
  has_sizes_ = false;
  input->values = {};
  input->is_uploaded = false;
  if (input->is_state) return invalid("%s is state, which the program keeps itself", quote(name));
  if (input->fallback && input->fallback->is_trained)
    return invalid("input %s is a weight that is being trained, so it cannot be fed unless it is frozen", quote(name));

  absl::StatusOr<TensorType> given = type_for(input->type);
  const absl::Status fits =
      given.ok() ? count_samples(input->type, as_if_converted(*given, input->type)).status() : given.status();
  if (!fits.ok()) return within("input " + quote(name), fits);
  input->values = std::move(values);
  input->given = *std::move(given);
  return absl::OkStatus();
}

absl::Status InputBindings::bind(std::string_view name, DType dtype, std::span<const std::byte> bytes,
                                 const Shape* shape) {
  return bind(name, bytes, [&](const TensorType& wanted) -> absl::StatusOr<TensorType> {
    if (shape != nullptr) LZ_RETURN_IF_ERROR(check_concrete_shape(*shape));
    const TensorType type = {wanted.dtype, shape != nullptr ? *shape : wanted.shape};
    LZ_ASSIGN_OR_RETURN(
        Shape found, shape_of_values(type, as_if_converted({dtype}, wanted).dtype, std::ssize(bytes) / size_of(dtype)));
    return TensorType{dtype, std::move(found)};
  });
}

absl::Status InputBindings::bind(std::string_view name, const Array& values) {
  return bind(name, values, [&](const TensorType& /*wanted*/) { return values.type(); });
}

absl::Status InputBindings::bind(std::string_view name, const Buffer& values) {
  return bind(name, values, [&](const TensorType& /*wanted*/) -> absl::StatusOr<TensorType> {
    if (values.device() != device_) return invalid("the buffer is on another device");
    return TensorType{values.type().dtype, values.type().shape.at_batch(values.batch())};
  });
}

absl::Status InputBindings::upload(std::string_view name, Queue& queue) {
  LZ_ASSIGN_OR_RETURN(Input* const input, find(name));
  if (!input->is_bound()) return not_bound(name);
  input->is_uploaded = false;
  if (!input->required || device_.backend()->info().reads_host_memory) return absl::OkStatus();

  const absl::StatusOr<Address> address =
      locate(*input, 0, input->type.shape.batched() ? input->given.shape[0] : 0, queue);
  if (!address.ok()) return within("input " + quote(name), address.status());
  input->is_uploaded = address->memory == input->staging.get();
  return absl::OkStatus();
}

absl::StatusOr<const CommonSizes*> InputBindings::sizes() const {
  if (has_sizes_) return &sizes_;

  sizes_.clear();
  for (const Input& input : inputs_) {
    if (!input.required) continue;
    if (!input.is_bound()) return not_bound(input.name);
    LZ_RETURN_IF_ERROR(sizes_.add(input.name, input.type.shape, input.given.shape));
  }
  has_sizes_ = true;
  return &sizes_;
}

absl::StatusOr<int64_t> InputBindings::samples() const {
  LZ_ASSIGN_OR_RETURN(const CommonSizes* const common, sizes());
  return common->size_of(kBatch).value_or(0);
}

absl::Status InputBindings::feed(absl::FunctionRef<bool(size_t input)> is_read, int64_t begin, int64_t end,
                                 Queue& queue) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    if (input.fallback) input.address = {input.fallback->parameter.memory()};
    if (input.fallback ? !input.is_bound() : !input.required || !is_read(i)) continue;

    const absl::StatusOr<Address> address = locate(input, begin, end, queue);
    if (!address.ok()) return within("input " + quote(input.name), address.status());
    input.address = *address;
  }
  return absl::OkStatus();
}

std::vector<std::string> InputBindings::tensor_names() const {
  std::vector<std::string> names;
  names.reserve(inputs_.size());
  for (const Input& input : inputs_) names.push_back(input.fallback ? input.fallback->parameter_name : input.name);
  return names;
}

bool InputBindings::has_defaults() const {
  return std::ranges::any_of(inputs_, [](const Input& input) { return input.fallback.has_value(); });
}

absl::StatusOr<Address> InputBindings::locate(Input& input, int64_t begin, int64_t end, Queue& queue) {
  const DType dtype = input.fallback ? input.fallback->parameter.type().dtype : input.type.dtype;
  const bool is_batched = input.type.shape.batched();
  const int64_t skipped = is_batched && begin > 0 ? with_size(input.given.shape, 0, begin).elements() : 0;
  if (std::exchange(input.is_uploaded, false)) return Address{input.staging.get(), skipped * size_of(dtype)};

  // Values are converted, and compared with a folded default, on the host.
  const bool is_folded = input.fallback && input.fallback->folded;
  Array array;
  if (const auto* const buffer = std::get_if<Buffer>(&input.values)) {
    if (input.given.dtype == dtype && !is_folded) return Address{buffer->memory(), skipped * size_of(dtype)};
    LZ_ASSIGN_OR_RETURN(array, buffer->read());
  } else if (const auto* const bound = std::get_if<Array>(&input.values)) {
    array = *bound;
  }
  const TensorType part = {input.given.dtype,
                           is_batched ? with_size(input.given.shape, 0, end - begin) : input.given.shape};
  const auto* const span = std::get_if<HostBytes>(&input.values);
  const HostBytes bytes =
      (span != nullptr ? *span : array.bytes()).subspan(skipped * size_of(part.dtype), part.bytes());

  if (is_folded) LZ_RETURN_IF_ERROR(check_equals_default(bytes.data(), part.dtype, *input.fallback->folded));
  if (part.dtype == dtype) return locate_bytes(input, bytes, queue);

  const int64_t count = part.shape.elements();
  if (input.converted.shape().elements() < count) {
    LZ_ASSIGN_OR_RETURN(input.converted, Array::zeros(dtype, {count}));
  }
  LZ_RETURN_IF_ERROR(convert_values(bytes.data(), part, input.converted.bytes().data(), dtype));
  return locate_bytes(input, input.converted.bytes().first(count * size_of(dtype)), queue);
}

absl::StatusOr<Address> InputBindings::locate_bytes(Input& input, HostBytes bytes, Queue& queue) {
  // The cast is safe because no kernel writes to an input.
  if (device_.backend()->info().reads_host_memory) return Address{const_cast<std::byte*>(bytes.data())};

  if (std::ssize(bytes) > input.staging_bytes) {
    LZ_ASSIGN_OR_RETURN(input.staging, allocate_shared(device_.backend(), std::ssize(bytes)));
    input.staging_bytes = std::ssize(bytes);
  }
  LZ_RETURN_IF_ERROR(queue.upload({input.staging.get()}, bytes));
  return Address{input.staging.get()};
}

}  // namespace lazuli
