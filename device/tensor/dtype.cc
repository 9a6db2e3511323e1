#include "lazuli/device/tensor/dtype.h"

#include <algorithm>

#include "lazuli/base/text.h"

namespace lazuli {

static_assert(std::ranges::all_of(kDTypes, [](const DTypeTraits& row) { return &traits_of(row.dtype) == &row; }),
              "The rows of kDTypes have to be in the order of DType.");

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeTraits& row : kDTypes) {
    if (name == row.name) return row.dtype;
  }
  return std::nullopt;
}

std::string exact_text(double value, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return exact_text(static_cast<float>(value));
    case DType::kI32:
    case DType::kF64:
      return exact_text(value);
  }
  __builtin_unreachable();
}

}  // namespace lazuli
