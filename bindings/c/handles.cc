#include "lazuli/bindings/c/handles.h"

#include <exception>
#include <new>
#include <string>

namespace lazuli::c_api {
namespace {

static_assert(LAZULI_MAX_RANK == kMaxRank && LAZULI_BOOL + 1 == kDTypes.size());

thread_local std::string last_message;
/// It points to a literal if there was no memory for the message.
thread_local const char* last_error = "";

lazuli_status report(absl::StatusCode code, std::string_view message) {
  last_message = without_raw_bytes(message);
  last_error = last_message.c_str();
  return static_cast<lazuli_status>(code);
}

lazuli_status run_and_report(absl::FunctionRef<absl::Status()> work) {
  try {
    const absl::Status status = work();
    return status.ok() ? LAZULI_OK : report(status.code(), std::string(status.message()));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    return report(absl::StatusCode::kInternal, failure.what());
  }
}

}  // namespace

lazuli_status guarded(absl::FunctionRef<absl::Status()> work) noexcept {
  try {
    return run_and_report(work);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return LAZULI_RESOURCE_EXHAUSTED;
  } catch (...) {
    last_error = "a plug-in has thrown an exception";
    return LAZULI_INTERNAL;
  }
}

absl::Status require(const void* pointer, const char* argument) {
  return pointer != nullptr ? absl::OkStatus() : invalid("the argument \"%s\" is null", argument);
}

absl::StatusOr<DType> check_elements(lazuli_dtype dtype, const void* values, size_t count) {
  if (dtype < 0 || dtype >= std::ssize(kDTypes)) return invalid("%d is no lazuli_dtype", dtype);
  if (count > static_cast<size_t>(kMaxElements)) return invalid("no tensor has %d elements", count);
  if (count > 0) LZ_RETURN_IF_ERROR(require(values, "values"));
  const DTypeTraits& traits = kDTypes[dtype];
  if (reinterpret_cast<uintptr_t>(values) % traits.size != 0)
    return invalid("the values are not aligned for %s", with_article(traits.dtype));
  return traits.dtype;
}

absl::Status describe(const std::string& name, const TensorType& type, lazuli_tensor_info* info) {
  LZ_RETURN_IF_ERROR(require(info, "info"));
  *info = {name.c_str(), static_cast<lazuli_dtype>(type.dtype), type.shape.rank()};
  for (int axis = 0; axis < info->rank; ++axis)
    info->shape[axis] = type.shape.dim(axis).is_fixed() ? type.shape[axis] : int64_t{LAZULI_FREE};
  return absl::OkStatus();
}

absl::Status describe(std::span<const NamedType> tensors, size_t index, lazuli_tensor_info* info) {
  if (index >= tensors.size())
    return error(absl::StatusCode::kOutOfRange, "the index %d is not below %d", index, tensors.size());
  return describe(tensors[index].name, tensors[index].type, info);
}

}  // namespace lazuli::c_api

const char* lazuli_version() { return LAZULI_VERSION; }
const char* lazuli_last_error() { return lazuli::c_api::last_error; }
