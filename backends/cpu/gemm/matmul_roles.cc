#include "lazuli/backends/cpu/gemm/matmul_roles.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

/// The roles that follow once one input is taken as the left matrix.
class RoleChoice {
 public:
  RoleChoice(const Kernel& kernel, int left, std::optional<int> columns = std::nullopt)
      : kernel_(kernel), strides_(kernel), output_(static_cast<int>(kernel.inputs.size())), roles_{left, 1 - left} {
    if (columns) {
      roles_.columns = *columns;
    } else {
      choose_columns();
    }
    choose_rows();
    choose_depth();
  }

  const MatmulRoles& roles() const { return roles_; }

  /// The estimated cycles for each multiplication. Few columns waste lanes, and strided ones are slow to move.
  double cost(int64_t lanes, std::optional<int> steady_input) const {
    const double rows = size(roles_.rows);
    const double columns = size({roles_.columns});
    // A sum over the batch reads and writes its output again for each tile, so only a tile's depth counts.
    const double depth =
        kernel_.reduces_batch() ? std::min<double>(size(roles_.depth), kTypicalBatch) : size(roles_.depth);
    const auto vectors_per_row = static_cast<double>(divide_up(typical_extent(kernel_, roles_.columns), lanes));
    const auto cycles_to_move_row = [&](int view, double cycles_per_strided_element) {
      return strides_(view, roles_.columns) == 1 ? vectors_per_row : cycles_per_strided_element * columns;
    };

    // A core does two multiply-adds a cycle. A transposed right matrix is packed with SIMD shuffles.
    const double multiplying = rows * depth * vectors_per_row / 2;
    const bool right_is_transposed = strides_(roles_.right, roles_.depth.back()) == 1;
    const double packing =
        steady_input == roles_.right ? 0 : depth * cycles_to_move_row(roles_.right, right_is_transposed ? 0.5 : 2);
    const double storing = rows * cycles_to_move_row(output_, 4);
    return (multiplying + packing + storing) / (rows * columns * depth);
  }

 private:
  double size(const std::vector<int>& axes) const {
    double size = 1;
    for (const int axis : axes) size *= static_cast<double>(typical_extent(kernel_, axis));
    return size;
  }

  /// Whether a step along `outer` goes on from where `inner` ends, so that the two act as one axis.
  bool continues(int view, int outer, int inner) const {
    return strides_(view, outer) == strides_(view, inner) * kernel_.extents[inner];
  }

  void choose_columns() {
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      const bool is_candidate = strides_(output_, axis) != 0 && strides_(roles_.left, axis) == 0;
      if (is_candidate && size({axis}) >= size({roles_.columns})) roles_.columns = axis;
    }
  }

  void choose_rows() {
    std::vector<int>& rows = roles_.rows;
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (axis == roles_.columns || is_unit_axis(kernel_, axis) || strides_(output_, axis) == 0 ||
          strides_(roles_.right, axis) != 0)
        continue;

      bool joins_previous = !rows.empty();
      for (int view = Strides::kFirstEpilogueView; view < strides_.views() && joins_previous; ++view) {
        joins_previous = continues(view, rows.back(), axis);
      }
      roles_.even_row_axes = joins_previous ? roles_.even_row_axes + 1 : 1;
      rows.push_back(axis);
    }
    if (rows.empty()) rows = {kNoAxis};
  }

  void choose_depth() {
    std::vector<int>& depth = roles_.depth;
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (strides_(output_, axis) != 0 || is_unit_axis(kernel_, axis)) continue;

      const bool joins_previous = !depth.empty() && continues(roles_.right, depth.back(), axis);
      roles_.even_depth_axes = joins_previous ? roles_.even_depth_axes + 1 : 1;
      depth.push_back(axis);
    }
    if (depth.empty()) depth = {kNoAxis};
  }

  const Kernel& kernel_;
  Strides strides_;
  int output_;
  MatmulRoles roles_;
};

}  // namespace

MatmulRoles choose_roles(const Kernel& kernel, int64_t lanes, std::optional<int> steady_input) {
  if (kernel.inputs[0].dtype == DType::kU8) return RoleChoice(kernel, /*left=*/0).roles();
  // Only the right matrix can be narrower than the other.
  if (kernel.inputs[0].dtype != kernel.inputs[1].dtype)
    return RoleChoice(kernel, /*left=*/is_narrow(kernel.inputs[0].dtype) ? 1 : 0).roles();

  const RoleChoice straight(kernel, 0);
  const RoleChoice swapped(kernel, 1);
  return (swapped.cost(lanes, steady_input) < straight.cost(lanes, steady_input) ? swapped : straight).roles();
}

MatmulRoles swap_roles(const Kernel& kernel, const MatmulRoles& roles) {
  return RoleChoice(kernel, roles.right).roles();
}

MatmulRoles roles_with_columns(const Kernel& kernel, int axis) { return RoleChoice(kernel, /*left=*/0, axis).roles(); }

}  // namespace lazuli::cpu
