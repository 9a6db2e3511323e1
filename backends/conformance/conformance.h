// Checking a back end against the reference.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <string>
#include <string_view>

#include "lazuli/device/runtime/device.h"

namespace lazuli {

/// Runs each case that has `filter` in its name on `device` and on the reference, and reports how it went: OK, the
/// first difference, or Unimplemented if the case needs a type, opcode or kernel that the device has not declared.
void check_conformance(const Device& device, std::string_view filter,
                       absl::FunctionRef<void(const std::string& name, const absl::Status& outcome)> report);

}  // namespace lazuli
