// The product of two matrices for one tile of its result, which a group computes. Matmuls, convolutions and attention
// are built from this.
//
// The threads form a grid, and the one at (`down`, `across`) keeps a small square of the tile in registers. The depth
// goes by in slices. For each, the group copies both factors to its own memory, as [step of depth, line], and each
// thread then multiplies its rows and columns of those. A "line" is a row of the left factor or a column of the right
// one.
#pragma once

#include <string>

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {

inline constexpr int64_t kSliceDepth = 16;

struct TileShape {
  /// The tile is about square, unless the result has fewer rows or columns than that. It is then as narrow as they
  /// allow, down to `min_side`.
  TileShape(DType type, int64_t group_size, int64_t max_rows, int64_t max_columns, int64_t min_side = 16);

  DType dtype;
  /// Of a thread's square.
  int64_t side;
  int64_t threads_down;
  int64_t threads_across;

  int64_t rows() const { return threads_down * side; }
  int64_t columns() const { return threads_across * side; }
  /// From one step of depth to the next in the group's memory. The padding spreads a transposed copy over the banks.
  int64_t row_stride() const { return rows() + kVectorWidth; }
  int64_t column_stride() const { return columns() + kVectorWidth; }
  int64_t shared_bytes() const { return kSliceDepth * (row_stride() + column_stride()) * size_of(dtype); }

  /// Declares `down` and `across`, and the copies `left_slice` and `right_slice` at the start of `shared_memory`.
  std::string declarations() const;
};

/// One of the two matrices, as a view of a kernel. Its other coordinates have to be in scope.
struct Factor {
  int view;
  Axes line_axes;
  Axes depth_axes;
  /// An expression for the number of the tile's first line.
  std::string first_line;
};

struct TileProduct {
  TileShape shape;
  Factor left;
  Factor right;
  /// Expressions for the steps of depth. The first is a multiple of kSliceDepth.
  std::string begin;
  std::string end;
  /// An array [side][side] to add to.
  std::string sums;

  /// If given, the left factor is in the group's memory already, here, as [end - begin, row_stride].
  std::string resident_left;
  /// Whether to load each slice into registers while the one before it is multiplied.
  bool prefetches = false;
  /// Statements for when a slice has been multiplied, and its copies are still there.
  std::string after_slice;

  /// All threads have to run these statements.
  std::string body(const KernelText& text) const;
};

}  // namespace lazuli::gpu
