#include "lazuli/compiler/input_bindings.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/samples.h"

namespace lazuli {
namespace {

absl::Status not_bound(std::string_view input) {
  return error(absl::StatusCode::kFailedPrecondition, "input %s is not bound", quote(input));
}

}  // namespace

void InputBindings::declare(const std::string& name, const TensorType& type, bool required, int tensor) {
  positions_[name] = inputs_.size();
  inputs_.push_back({.name = name, .type = type, .required = required, .tensor = tensor});
}

void InputBindings::declare_optional(const std::string& name, const TensorType& type, int tensor, Default fallback) {
  declare(name, type, /*required=*/false, tensor);
  inputs_.back().fallback = std::move(fallback);
}

void InputBindings::use_defaults() {
  for (Input& input : inputs_) {
    if (input.fallback) input.values = {};
  }
}

bool InputBindings::replaces_defaults() const {
  return std::ranges::any_of(
      inputs_, [](const Input& input) { return input.fallback && input.is_bound() && input.tensor >= 0; });
}

absl::StatusOr<InputBindings::Input*> InputBindings::find(std::string_view name) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return error(absl::StatusCode::kNotFound, "the graph has no input %s", quote(name));
  return &inputs_[found->second];
}

template <typename CountSamples>
absl::Status InputBindings::bind(std::string_view name, Values values, CountSamples count_samples) {
  LZ_ASSIGN_OR_RETURN(Input* const input, find(name));
  input->values = {};
  input->is_uploaded = false;
  if (input->fallback && input->fallback->is_trained)
    return invalid("input %s is a weight that is being trained, so it cannot be fed unless it is frozen", quote(name));

  const absl::StatusOr<int64_t> batch = count_samples(input->type);
  if (!batch.ok()) return within("input " + quote(name), batch.status());
  input->values = std::move(values);
  input->batch = *batch;
  return absl::OkStatus();
}

absl::Status InputBindings::bind(std::string_view name, DType dtype, std::span<const std::byte> bytes) {
  return bind(name, bytes,
              [&](const TensorType& type) { return count_samples(type, dtype, std::ssize(bytes) / size_of(dtype)); });
}

absl::Status InputBindings::bind(std::string_view name, const Array& values) {
  return bind(name, values, [&](const TensorType& type) { return count_samples(type, values.type()); });
}

absl::Status InputBindings::bind(std::string_view name, const Buffer& values) {
  return bind(name, values, [&](const TensorType& type) -> absl::StatusOr<int64_t> {
    if (values.device() != device_) return invalid("the buffer is on another device");
    return count_samples(type, {values.type().dtype, values.type().shape.at_batch(values.batch())});
  });
}

absl::Status InputBindings::upload(std::string_view name, Queue& queue) {
  LZ_ASSIGN_OR_RETURN(Input* const input, find(name));
  if (!input->is_bound()) return not_bound(name);
  input->is_uploaded = false;
  if (input->tensor < 0 || input->fallback) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const Address address, locate(*input, 0, input->batch, queue));
  input->is_uploaded = address.memory == input->staging.get();
  return absl::OkStatus();
}

absl::StatusOr<int64_t> InputBindings::samples() const {
  CommonBatch common;
  for (const Input& input : inputs_) {
    if (!input.required) continue;
    if (!input.is_bound()) return not_bound(input.name);
    if (input.type.shape.batched()) LZ_RETURN_IF_ERROR(common.add(input.name, input.batch));
  }
  return common.size().value_or(0);
}

absl::Status InputBindings::feed(Runner& runner, int64_t begin, int64_t end, Runner* derived) {
  LZ_ASSIGN_OR_RETURN(const int64_t bound, samples());
  if (begin < 0 || begin > end || end > bound)
    return invalid("the samples from %d up to %d are not among the %d that are bound", begin, end, bound);
  for (Input& input : inputs_) {
    if (input.fallback) {
      const absl::StatusOr<Address> address = locate_optional(input, runner.queue());
      if (!address.ok()) return within("input " + quote(input.name), address.status());
      if (input.tensor >= 0) runner.bind(input.tensor, *address);
      if (input.tensor >= 0 && derived != nullptr) derived->bind(input.tensor, *address);
    }

    if (!input.required || input.tensor < 0) continue;
    LZ_ASSIGN_OR_RETURN(const Address address, locate(input, begin, end, runner.queue()));
    runner.bind(input.tensor, address, input.type.shape.batched() ? end - begin : 0);
  }
  return absl::OkStatus();
}

absl::StatusOr<Address> InputBindings::locate(Input& input, int64_t begin, int64_t end, Queue& queue) {
  const int64_t offset = input.type.shape.batched() ? input.type.bytes(begin) : 0;
  if (std::exchange(input.is_uploaded, false)) return Address{input.staging.get(), offset};
  if (const auto* buffer = std::get_if<Buffer>(&input.values)) return Address{buffer->memory(), offset};

  const auto* array = std::get_if<Array>(&input.values);
  const HostBytes all = array != nullptr ? array->bytes() : std::get<HostBytes>(input.values);
  return locate_bytes(input, all.subspan(offset, input.type.bytes(end - begin)), queue);
}

absl::StatusOr<Address> InputBindings::locate_optional(Input& input, Queue& queue) {
  const auto& [parameter, folded, is_trained] = *input.fallback;
  if (!input.is_bound()) return Address{parameter.memory()};
  if (!folded && input.type == parameter.type()) return locate(input, 0, 0, queue);

  // The values have to be converted to floats, or compared with a folded default. Both are done on the host.
  Array array;
  if (const auto* buffer = std::get_if<Buffer>(&input.values)) {
    LZ_ASSIGN_OR_RETURN(array, buffer->read());
  } else if (const auto* bound = std::get_if<Array>(&input.values)) {
    array = *bound;
  }
  const auto* span = std::get_if<HostBytes>(&input.values);
  const std::byte* const elements = span != nullptr ? span->data() : array.bytes().data();
  if (input.as_floats.type() != parameter.type()) {
    LZ_ASSIGN_OR_RETURN(input.as_floats, Array::zeros(parameter.type().dtype, input.type.shape));
  }

  for (int64_t i = 0; i < input.type.shape.elements(); ++i) {
    const double value = read_element(elements, input.type.dtype, i);
    if (folded && value != folded->at(i)) {
      return invalid("element %d is %s, but the graph was built for the default, %s, and can take nothing else", i,
                     exact_text(value, input.type.dtype), exact_text(folded->at(i), folded->dtype()));
    }
    input.as_floats.set(i, value);
  }
  return locate_bytes(input, input.as_floats.bytes(), queue);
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
