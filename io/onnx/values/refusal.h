// Inside the ONNX module a failure is thrown, which keeps each translation as short as its formula. None leaves it.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "lazuli/base/status.h"

namespace lazuli::onnx_import {

struct Refusal : std::runtime_error {
  explicit Refusal(const absl::Status& status)
      : std::runtime_error(std::string(status.message())), code(status.code()) {}

  absl::StatusCode code;
};

template <typename... Args>
[[noreturn]] void refuse(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Refusal(invalid(format, args...));
}

inline void require(const absl::Status& status) {
  if (!status.ok()) throw Refusal(status);
}

template <typename T>
T require(absl::StatusOr<T> result) {
  require(result.status());
  return *std::move(result);
}

}  // namespace lazuli::onnx_import
