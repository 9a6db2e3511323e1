#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "lazuli/io/arrays/stored_tensor.h"

namespace lazuli {

inline bool looks_like_npy(std::string_view bytes) { return bytes.starts_with("\x93NUMPY"); }

/// NumPy's format, versions 1 to 3. The result points into `bytes`.
absl::StatusOr<StoredTensor> parse_npy(std::string_view bytes);

}  // namespace lazuli
