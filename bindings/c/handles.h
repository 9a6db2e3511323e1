// What the handles of c_api.h hold, and the checks at the border between C and C++.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "lazuli/c_api.h"
#include "lazuli/lazuli.h"

// Each handle starts with a tag, since other languages pass them as untyped pointers.
// NOLINTBEGIN(readability-identifier-naming)
struct lazuli_graph {
  static constexpr uint64_t kTag = 0x4c5a'6772'6170'6801;
  static constexpr const char* kName = "graph";
  uint64_t tag = kTag;
  lazuli::Graph graph;
};

struct lazuli_device {
  static constexpr uint64_t kTag = 0x4c5a'6465'7669'6302;
  static constexpr const char* kName = "device";
  uint64_t tag = kTag;
  lazuli::Device device;
};

struct lazuli_parameters {
  static constexpr uint64_t kTag = 0x4c5a'7061'7261'6d03;
  static constexpr const char* kName = "parameters";
  uint64_t tag = kTag;
  lazuli::Parameters parameters;
  std::vector<lazuli::NamedType> types;
};

struct lazuli_program {
  static constexpr uint64_t kTag = 0x4c5a'7072'6f67'7204;
  static constexpr const char* kName = "program";
  uint64_t tag = kTag;
  std::variant<lazuli::Program, lazuli::Trainer> compiled;
};
// NOLINTEND(readability-identifier-naming)

namespace lazuli::c_api {

/// Runs `work`, and makes its error or exception the thread's last error.
lazuli_status guarded(absl::FunctionRef<absl::Status()> work) noexcept;

/// `argument` is its name in c_api.h.
absl::Status require(const void* pointer, const char* argument);

template <typename Handle>
bool is_handle(const Handle* handle) {
  return handle != nullptr && *reinterpret_cast<const uint64_t*>(handle) == Handle::kTag;
}

template <typename Handle>
absl::Status require(const Handle* handle) {
  if (is_handle(handle)) return absl::OkStatus();
  return invalid("the argument \"%s\" is %s", Handle::kName, handle == nullptr ? "null" : "another kind of handle");
}

/// Sets `*result` to a new handle, or to null.
template <typename Handle, typename Make>
lazuli_status create(Handle** result, const Make& make) {
  return guarded([&]() -> absl::Status {
    LZ_RETURN_IF_ERROR(require(static_cast<const void*>(result), Handle::kName));
    *result = nullptr;
    LZ_ASSIGN_OR_RETURN(Handle handle, make());
    *result = new Handle(std::move(handle));
    return absl::OkStatus();
  });
}

template <typename Handle>
void destroy(Handle* handle) {
  if (is_handle(handle)) delete handle;
}

/// Checks the description of some elements in the caller's memory.
absl::StatusOr<DType> check_elements(lazuli_dtype dtype, const void* values, size_t count);

/// The name has to outlive `info`.
absl::Status describe(const std::string& name, const TensorType& type, lazuli_tensor_info* info);
absl::Status describe(std::span<const NamedType> tensors, size_t index, lazuli_tensor_info* info);

}  // namespace lazuli::c_api
