// Turns a back end's Fault into an error that has the same words on every back end.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "lazuli/device/runtime/backend.h"

namespace lazuli {

/// An error about one sample carries that sample's row, as text, in the payload of this name.
inline constexpr const char* kRowPayload = "lazuli/row";

/// This takes a view because Clang and GCC give different symbols to Cord's constructor from a temporary string.
inline void set_row_payload(absl::Status& status, absl::string_view row) {
  status.SetPayload(kRowPayload, absl::Cord(row));
}

/// Returns OutOfRange for a bad index or cast, and Aborted for a value that is not finite.
absl::Status status_of(const Fault& fault, const Check& check);

/// If `status` is about some row of the batch, returns the same error about the row `sample_at(row)`. Callers that run
/// a part of the data use it to name the row that the user knows.
absl::Status renumber_sample(const absl::Status& status, absl::FunctionRef<int64_t(int64_t row)> sample_at);

}  // namespace lazuli
