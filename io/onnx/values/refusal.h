// How the ONNX module reports errors. Unlike the rest of Lazuli it throws them, which keeps the translation of an
// operator about as short as its formula. The entry points in module.cc catch them, so none leaves the module.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "lazuli/base/status.h"

namespace lazuli::onnx_import {

/// An absl::Status that is not OK, as an exception.
struct Refusal : std::runtime_error {
  explicit Refusal(const absl::Status& status)
      : std::runtime_error(std::string(status.message())), code(status.code()) {}

  absl::StatusCode code;
};

/// Throws an InvalidArgument error. The caller that catches it adds the name of the node or tensor.
template <typename... Args>
[[noreturn]] void refuse(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Refusal(invalid(format, args...));
}

/// Throws `status` unless it is OK.
inline void require(const absl::Status& status) {
  if (!status.ok()) throw Refusal(status);
}

/// Returns the value in `result`, or throws its error.
template <typename T>
T require(absl::StatusOr<T> result) {
  require(result.status());
  return *std::move(result);
}

}  // namespace lazuli::onnx_import
