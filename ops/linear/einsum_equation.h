#pragma once

#include <map>
#include <string>
#include <vector>

#include "lazuli/device/device_operation.h"

namespace lazuli {

/// The equation of an einsum, with a letter for each axis. Those of "..." are digits.
struct EinsumEquation {
  static absl::StatusOr<EinsumEquation> parse(std::string_view text, Operands operands);

  Shape shape_of(std::string_view letters) const;

  std::vector<std::string> inputs;
  std::string output;
  std::map<char, Dim> sizes;
};

}  // namespace lazuli
