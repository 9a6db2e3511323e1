// One problem of an attention kernel: the matrices at one point of its leading axes.
#pragma once

#include <optional>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/device/kernel/attention.h"

namespace lazuli::cpu {

template <typename T>
struct HeadMatrix {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  T& operator()(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  HeadMatrix from(int64_t row, int64_t column) const { return {&(*this)(row, column), row_stride, column_stride}; }
};

struct HeadSizes {
  explicit HeadSizes(const Kernel& kernel, AttentionAxes axes)
      : queries(kernel.extents[axes.query]),
        keys(kernel.extents[axes.key]),
        depth(kernel.extents[axes.depth]),
        width(kernel.extents[axes.width]) {}

  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
};

/// Its matrices have the names and shapes that lz_attention gives them.
template <typename T>
struct Head {
  /// The head at which `cursors` stand.
  Head(const Kernel& kernel, const Cursor* cursors) {
    const AttentionAxes axes(kernel);
    const size_t first_output = kernel.inputs.size();
    const auto matrix = [&](size_t number, int rows, int columns) {
      const View& view = number < first_output ? kernel.inputs[number] : kernel.outputs[number - first_output];
      return HeadMatrix<T>{cursors[number].as<T>(), view.strides[rows], view.strides[columns]};
    };

    q = matrix(0, axes.query, axes.depth);
    k = matrix(1, axes.key, axes.depth);
    v = matrix(2, axes.key, axes.width);
    if (kernel.attention->has_mask != 0) mask = matrix(first_output - 1, axes.query, axes.key);

    const bool is_forward = kernel.kind == KernelKind::kAttention;
    const size_t result = is_forward ? first_output : 3;
    y = matrix(result, axes.query, axes.width);
    statistics = matrix(result + 1, axes.query, axes.width);
    statistics.column_stride = 1;
    if (is_forward) return;

    dy = matrix(result + 2, axes.query, axes.width);
    dq = matrix(first_output, axes.query, axes.depth);
    dk = matrix(first_output + 1, axes.key, axes.depth);
    dv = matrix(first_output + 2, axes.key, axes.width);
  }

  HeadMatrix<T> q;
  HeadMatrix<T> k;
  HeadMatrix<T> v;
  std::optional<HeadMatrix<T>> mask;
  HeadMatrix<T> y;
  /// For each query, the final maximum and total of its ScoreTile.
  HeadMatrix<T> statistics;
  /// Only the backward kernel has these.
  HeadMatrix<T> dy;
  HeadMatrix<T> dq;
  HeadMatrix<T> dk;
  HeadMatrix<T> dv;
};

}  // namespace lazuli::cpu
