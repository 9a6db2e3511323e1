// A back end's Fault as an error, in the same words on every back end.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "lazuli/device/runtime/backend.h"

namespace lazuli {

/// The payload of an error about a sample: its row, as text.
inline constexpr const char* kRowPayload = "lazuli/row";

/// It takes a view, since Clang and GCC give different symbols to Cord's constructor from a temporary string.
inline void set_row_payload(absl::Status& status, absl::string_view row) {
  status.SetPayload(kRowPayload, absl::Cord(row));
}

/// OutOfRange for an index or a cast, Aborted for a value that is not finite.
absl::Status status_of(const Fault& fault, const Check& check);

/// If `status` is about an index in some row of the batch, the same error about the row `sample_at(row)`.
absl::Status renumber_sample(const absl::Status& status, absl::FunctionRef<int64_t(int64_t row)> sample_at);

}  // namespace lazuli
