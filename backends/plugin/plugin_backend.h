// A back end from a shared library, behind the interface that the rest of Lazuli calls.
#pragma once

#include <memory>

#include "lazuli/device/runtime/backend.h"

namespace lazuli::plugin {

/// Whether it has lz_backend::describe.
bool can_describe(const lz_backend& table);

/// At least 1, or why there are none.
absl::StatusOr<int> count_devices(const lz_backend& table);

absl::StatusOr<std::shared_ptr<Backend>> open_backend(const lz_backend& table, const lz_options& options);

}  // namespace lazuli::plugin
