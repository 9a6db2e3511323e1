// Moving the cursors of a Call through a kernel's domain.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "lazuli/backends/cpu/runtime/call.h"

namespace lazuli::cpu {

/// The strides of a kernel's views, which are numbered as in Call::cursors. Each has a stride of 0 along kNoAxis.
class Strides {
 public:
  explicit Strides(const Kernel& kernel);

  int views() const { return static_cast<int>(table_.size()); }
  int64_t operator()(int view, int axis) const { return table_[view][axis]; }

  /// The offset in `view` of point number `index`, where the points along `axes` are counted in row-major order.
  int64_t offset_at(const Call& call, int view, std::span<const int> axes, int64_t index) const {
    int64_t offset = 0;
    for (size_t i = axes.size() - 1; i > 0; --i) {
      offset += index % call.extents[axes[i]] * table_[view][axes[i]];
      index /= call.extents[axes[i]];
    }
    return offset + index * table_[view][axes[0]];
  }

  /// Moves all cursors along `axis`.
  void move(const Call& call, int axis, int64_t steps) const {
    for (int view = 0; view < views(); ++view) call.cursors[view].offset += steps * table_[view][axis];
  }

  /// Moves the cursors of a matmul's epilogue, which are all but those of its two matrices, to point number `index`
  /// along `axes`. A `direction` of -1 in place of 1 moves them back.
  void move_epilogue(const Call& call, std::span<const int> axes, int64_t index, int direction) const {
    for (size_t i = axes.size(); index != 0;) {
      const int axis = axes[--i];
      const int64_t later = i == 0 || index < call.extents[axis] ? 0 : index / call.extents[axis];
      const int64_t steps = direction * (index - later * call.extents[axis]);
      for (int view = kFirstEpilogueView; view < views(); ++view)
        call.cursors[view].offset += steps * table_[view][axis];
      index = later;
    }
  }

  /// Calls `visit` with the cursors at each point along `axes`, and then puts them back. No axes make one point.
  template <typename Visit>
  void for_each_point(const Call& call, std::span<const int> axes, const Visit& visit) const {
    if (axes.empty()) return visit();
    for (int64_t step = 0; step < call.extents[axes[0]]; ++step) {
      for_each_point(call, axes.subspan(1), visit);
      move(call, axes[0], 1);
    }
    move(call, axes[0], -call.extents[axes[0]]);
  }

  static constexpr int kFirstEpilogueView = 2;

 private:
  std::vector<std::array<int64_t, kNoAxis + 1>> table_;
};

}  // namespace lazuli::cpu
