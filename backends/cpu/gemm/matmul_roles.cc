#include "lazuli/backends/cpu/gemm/matmul_roles.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

class RoleChoice {
 public:
  RoleChoice(const Kernel& kernel, int left)
      : kernel_(kernel), strides_(kernel), output_(static_cast<int>(kernel.inputs.size())), roles_{left, 1 - left} {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (strides_(output_, axis) == 0) roles_.depth.push_back(axis);
      const bool is_column = strides_(output_, axis) != 0 && strides_(left, axis) == 0;
      if (is_column && size({axis}) >= size({roles_.columns})) roles_.columns = axis;
    }
    choose_rows();
    std::vector<int>& depth = roles_.depth;
    if (depth.empty()) depth = {kNoAxis};
    for (size_t inner = depth.size() - 1; inner > 0 && continues(roles_.right, depth[inner - 1], depth[inner]);
         --inner) {
      ++roles_.even_depth_axes;
    }
  }

  const MatmulRoles& roles() const { return roles_; }

  /// Estimated cycles a multiplication. Few columns waste lanes, and strided ones are slow to move.
  double cost(int64_t lanes) const {
    const double rows = size(roles_.rows);
    const double columns = size({roles_.columns});
    // A sum over the batch meets its output again for each tile.
    const double depth =
        kernel_.reduces_batch() ? std::min<double>(size(roles_.depth), kTypicalBatch) : size(roles_.depth);
    const auto vectors = static_cast<double>(divide_up(typical_extent(kernel_, roles_.columns), lanes));
    const auto moving = [&](int view, double cycles_if_strided) {
      return strides_(view, roles_.columns) == 1 ? vectors : cycles_if_strided * columns;
    };
    const double packing = depth * moving(roles_.right, strides_(roles_.right, roles_.depth.back()) == 1 ? 0.5 : 2);
    return (rows * depth * vectors / 2 + packing + rows * moving(output_, 4)) / (rows * columns * depth);
  }

 private:
  double size(const std::vector<int>& axes) const {
    double size = 1;
    for (const int axis : axes) size *= static_cast<double>(typical_extent(kernel_, axis));
    return size;
  }

  bool continues(int view, int outer, int inner) const {
    return strides_(view, outer) == strides_(view, inner) * kernel_.extents[inner];
  }

  void choose_rows() {
    std::vector<int>& rows = roles_.rows;
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (axis == roles_.columns || strides_(output_, axis) == 0 || strides_(roles_.right, axis) != 0) continue;
      bool is_even = !rows.empty();
      for (int view = 2; view < strides_.views() && is_even; ++view) is_even = continues(view, rows.back(), axis);
      roles_.even_row_axes = is_even ? roles_.even_row_axes + 1 : 1;
      rows.push_back(axis);
    }
    if (rows.empty()) rows = {kNoAxis};
  }

  const Kernel& kernel_;
  Strides strides_;
  int output_;
  MatmulRoles roles_;
};

}  // namespace

MatmulRoles choose_roles(const Kernel& kernel, int64_t lanes) {
  const RoleChoice straight(kernel, 0);
  const RoleChoice turned(kernel, 1);
  return (turned.cost(lanes) < straight.cost(lanes) ? turned : straight).roles();
}

}  // namespace lazuli::cpu
