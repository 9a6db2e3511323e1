// Writing elements by index, which is the reverse of gather.h. They give a new tensor, and x may be of any type.
#pragma once

#include <array>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// What becomes of an element of x and the updates that meet it.
enum class ScatterReduction : uint8_t {
  kNone,  ///< The last update replaces it.
  kAdd,
  kMul,
  /// In these two, ties share the gradient evenly.
  kMax,
  kMin,
};

/// Internal: in the order of ScatterReduction, as files spell them.
inline constexpr std::array<const char*, 5> kScatterReductionNames = {"none", "add", "mul", "max", "min"};

/// PyTorch's scatter. For axis 1 of three, updates[i, j, k] goes to x[i, indices[i, j, k], k]. `updates` has the shape
/// of `indices`, which has x's rank and is no larger than x on the other axes. An index of -1 sends its update nowhere.
TensorRef scatter(const Arg& x, const Arg& indices, const Arg& updates, int64_t axis,
                  ScatterReduction reduction = ScatterReduction::kNone);

/// updates[..., i, ...] goes to x[..., indices[i], ...] along `axis`, for one list of indices. These are PyTorch's
/// index_copy, index_add and index_reduce.
TensorRef index_scatter(const Arg& x, const Arg& indices, const Arg& updates, int64_t axis,
                        ScatterReduction reduction = ScatterReduction::kNone);

}  // namespace lazuli
