#pragma once

#include <cstdint>
#include <string>

#include "lazuli/base/text.h"

namespace lazuli {

/// The user's tensor that some work is for. It follows that work from the graph to the kernels, so that a profile can
/// speak of them in the user's names.
struct Subject {
  enum class Part : uint8_t { kValue, kGradient, kUpdate };

  /// Empty if no named tensor is known.
  std::string name;
  Part part = Part::kValue;

  std::string to_string() const {
    if (part == Part::kValue) return quote(name);
    return (part == Part::kGradient ? "gradient of " : "update of ") + quote(name);
  }
};

}  // namespace lazuli
